"""A report shows users' text as text, and loads nothing."""

import html
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser

import pytest
import toy

import stratum

SAMPLE = "</title></p><script>document.title='run'</script>"
SAMPLE += """<img src=x onerror="document.title='run'">$\\bad{$&amp;"""
PERSON = "\"'><iframe srcdoc=x></iframe><style>*{display:none}</style>$x^$"
CHROMIUM = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)
# The test adds this script, which records how the browser laid out the page.
PROBE = """<script>addEventListener('load', () => { document.body.dataset.seen = [
    [...document.images].filter(image => image.naturalWidth > 500).length,
    performance.getEntriesByType('resource').length,
    document.documentElement.scrollWidth <= innerWidth] })</script>"""


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def case():
    drawn = stratum.simulate(
        toy.calibration(), toy.frequencies(), proportions=[1, 3], amplitude=3000
    )
    people = {PERSON: drawn.genotypes["person1"]}
    return drawn.profiles.assign(sample=SAMPLE), people, toy.frequencies()


@pytest.fixture(scope="module")
def source(case, tmp_path_factory):
    result = stratum.lr(*case, poi=PERSON, contributors=2, calibration=toy.calibration())
    stratum.report(result, path := tmp_path_factory.mktemp("report") / "lr.html")
    assert f"log10 LR = {result.log10_lr:.2f}" in path.read_text(encoding="utf-8")
    return path.read_text(encoding="utf-8")


def assert_inert(page):
    assert not {tag for tag, _ in page.tags} & {"script", "iframe", "link", "a"}
    assert [tag for tag, _ in page.tags].count("style") == 1
    for image in (attributes for tag, attributes in page.tags if tag == "img"):
        assert image["src"].startswith("data:image/png") and set(image) == {"src", "alt"}
    assert SAMPLE in page.text


def test_a_report_has_its_parts_and_nothing_that_runs(source):
    assert_inert(page := Page(source))
    for text in (f"Hp: {PERSON} + 1 unknown", "Hd: 2 unknown", "Profile", "Kolmogorov-Smirnov p"):
        assert text in page.text
    assert all(text in page.text for text in ("Provenance", "jax", "research software"))
    assert "could not be checked" not in page.text


def test_a_count_is_reported_with_its_profile(case, tmp_path):
    result = stratum.noc(case[0], toy.calibration(), case[2], max_contributors=2)
    stratum.report(result, tmp_path / "noc.html")
    assert_inert(page := Page((tmp_path / "noc.html").read_text(encoding="utf-8")))
    for text in ("Fit of 2 unknown", "max_contributors2", "threshold1 for all"):
        assert text in page.text


def test_a_check_that_fails_is_reported_as_text(case, tmp_path, monkeypatch):
    def fail(subject):
        raise stratum.FitError(PERSON)

    result = stratum.lr(*case, poi=PERSON, contributors=2, calibration=toy.calibration())
    monkeypatch.setattr(type(result.subjects[0]), "checked", fail)
    stratum.report(result, tmp_path / "lr.html")
    assert_inert(page := Page((tmp_path / "lr.html").read_text(encoding="utf-8")))
    assert f"Hd: the fit could not be checked. {PERSON}" in page.text
    assert [tag for tag, _ in page.tags].count("img") == 2


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_chromium_shows_the_names_as_text(source, tmp_path):
    # Without its policy, the page has only its escaping to rely on.
    bare, removed = re.subn('<meta http-equiv="Content-Security-Policy"[^>]*>', "", source)
    assert removed == 1
    (tmp_path / "page.html").write_text(
        bare.replace("</body>", f"{PROBE}</body>"), encoding="utf-8"
    )
    flags = ["headless", "no-first-run", "dump-dom", "disable-gpu", "disable-quic", "disable-sync"]
    flags += ["disable-background-networking", "disable-component-update"]
    flags += [f"user-data-dir={tmp_path / 'browser'}", "window-size=1100,800"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("no-sandbox")
    command = [CHROMIUM, *(f"--{flag}" for flag in flags), (tmp_path / "page.html").as_uri()]
    dom = subprocess.run(
        command, capture_output=True, encoding="utf-8", timeout=120, check=True
    ).stdout
    assert_inert(page := Page(dom.replace(PROBE, "")))
    assert "<title>stratum report</title>" in html.unescape(dom)
    assert dict(page.tags)["body"]["data-seen"] == "4,0,true"
