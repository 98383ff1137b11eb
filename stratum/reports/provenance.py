"""What a result was computed with."""

import platform
from datetime import UTC, datetime
from importlib.metadata import version

_PACKAGES = ("stratum-dna", "jax", "jaxlib", "numpy", "scipy", "pandas", "optax", "numpyro")


def versions() -> dict[str, str]:
    found = {name: version(name) for name in _PACKAGES}
    return found | {"python": platform.python_version(), "platform": platform.platform()}


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
