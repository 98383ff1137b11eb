"""Imports point one way."""

import ast
import subprocess
import sys
from pathlib import Path

import stratum
from stratum.cases.calibration import MODELS

PACKAGE = Path(stratum.__file__).parent
LAYERS = [
    *(
        "errors",
        "arrays",
        "digests",
        "genetics",
        "io",
        "reports",
        "runtime",
        "components",
        "engine",
    ),
    *("inference", "models", "cases", "binning", "selection", "analyses", "cli"),
]
"""Each imports only those before it."""
KEPT_APART = {
    "components": {"genetics", "io", "reports"},
    "engine": {"genetics", "io", "reports", "components"},
    "models": {"io", "reports"},
    "binning": {"components", "engine", "inference", "models", "cases"},
}


def test_each_layer_imports_only_those_below_it():
    for file in PACKAGE.rglob("*.py"):
        layer = file.relative_to(PACKAGE).parts[0].removesuffix(".py")
        nodes = list(ast.walk(ast.parse(file.read_text())))
        modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
        modules += [name.name for n in nodes if isinstance(n, ast.Import) for name in n.names]
        used = {module.split(".")[1] for module in modules if module.startswith("stratum.")}
        if layer in LAYERS:
            assert used <= {*LAYERS[: LAYERS.index(layer) + 1]} - KEPT_APART.get(layer, set()), file
        if layer in ("genetics", "io", "binning"):
            assert not any(module.split(".")[0] == "jax" for module in modules), file


def test_analyses_tell_models_apart_only_where_one_is_chosen():
    names = {*MODELS, "euroformix"} - {"selected"}  # which is also a column of a selection
    choosers = {"model_choice.py", "calibration.py", "calibrate.py"}
    files = [
        file
        for layer in ("analyses", "cases", "inference")
        for file in PACKAGE.glob(f"{layer}/*.py")
    ]
    for file in (file for file in files if file.name not in choosers):
        nodes = list(ast.walk(ast.parse(file.read_text())))
        assert not names & {node.value for node in nodes if isinstance(node, ast.Constant)}, file
        classes = {
            node.id for node in nodes if isinstance(node, ast.Name) and node.id.endswith("Model")
        }
        assert classes <= {"SignalModel"}, file


def test_commands_that_fit_nothing_do_without_jax():
    code = "import sys, stratum, stratum.cli; stratum.read, stratum.bin, stratum.score"
    subprocess.run(
        [sys.executable, "-c", f"{code}, stratum.compare; assert 'jax' not in sys.modules"],
        check=True,
    )


def test_no_variable_is_called_own():
    for file in PACKAGE.rglob("*.py"):
        names = {
            getattr(node, "id", "") or getattr(node, "arg", "") or ""
            for node in ast.walk(ast.parse(file.read_text()))
        }
        assert not [name for name in names if "own" in name.lower().split("_")], file
