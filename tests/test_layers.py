"""Imports point one way."""

import ast
import subprocess
import sys
from pathlib import Path

import stratum
from stratum.analyses.calibrate import MODELS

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


def test_analyses_tell_models_apart_only_where_one_is_chosen():
    names = {*MODELS, "euroformix"} - {"selected"}  # which is also a column of a selection
    # Readings are defined by the Gaussian model's curves.
    choosers = {"models.py", "calibration.py", "readings.py"}
    for file in (own for own in (PACKAGE / "analyses").glob("*.py") if own.name not in choosers):
        nodes = list(ast.walk(ast.parse(file.read_text())))
        assert not names & {own.value for own in nodes if isinstance(own, ast.Constant)}, file
        classes = {
            own.id for own in nodes if isinstance(own, ast.Name) and own.id.endswith("Model")
        }
        assert classes <= {"SignalModel"}, file


def test_commands_that_fit_nothing_do_without_jax():
    code = "import sys, stratum, stratum.cli; stratum.read, stratum.bin, stratum.score"
    subprocess.run(
        [sys.executable, "-c", f"{code}, stratum.compare; assert 'jax' not in sys.modules"],
        check=True,
    )
