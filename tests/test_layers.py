"""Imports point one way."""

import ast
from pathlib import Path

import stratum

PACKAGE = Path(stratum.__file__).parent
MAY_IMPORT = {
    "genetics": set(),
    "components": set(),
    "engine": set(),
    "binning": {"genetics"},
    "io": {"genetics", "binning"},
    "models": {"engine", "components", "genetics"},
    # Results draw themselves through `plots`, which takes plain tables.
    "analyses": {"models", "components", "engine", "io", "genetics", "binning", "plots"},
    "plots": {"io"},
    "experiments": {"analyses", "engine", "io", "plots"},
}


def test_each_layer_imports_only_those_below_it():
    for file in PACKAGE.rglob("*.py"):
        layer = file.relative_to(PACKAGE).parts[0].removesuffix(".py")
        nodes = list(ast.walk(ast.parse(file.read_text())))
        modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
        modules += [name.name for n in nodes if isinstance(n, ast.Import) for name in n.names]
        used = {module.split(".")[1] for module in modules if module.startswith("stratum.")}
        if layer in MAY_IMPORT:
            assert used <= {*MAY_IMPORT[layer], layer, "errors", "arrays", "digests"}, file
        if layer in ("genetics", "io", "binning"):
            assert not any(module.split(".")[0] == "jax" for module in modules), file
