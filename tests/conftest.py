import os
from pathlib import Path

import jax
import matplotlib
import pytest

import stratum

matplotlib.use("Agg")

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session", autouse=True)
def compile_cache(tmp_path_factory):
    """Workers share what they compile."""
    base = tmp_path_factory.getbasetemp()
    stratum.enable_compile_cache(
        (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "jax"
    )


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(scope="session")
def shared():
    if not (SHARED / "data").is_dir():
        pytest.skip("needs the real data in ../shared")
    return SHARED
