import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page, capsys):
    text = page.read_text(encoding="utf-8")
    for example in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(example, {})
        assert capsys.readouterr().out
    for target in re.findall(
        r"\]\(([\w./-]+)[)#]", re.sub(r"```.*?```|`.*?`", "", text, flags=re.DOTALL)
    ):
        assert (page.parent / target).exists(), target
