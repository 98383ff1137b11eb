"""Traced programs on disk. JAX keeps what it compiles, but must trace a program to look that up,
and for a small case tracing takes longer than the work.

Only the command line turns this on. In Python, code can change without any file of ours changing.
"""

from collections.abc import Callable
from functools import cache, wraps
from importlib.metadata import version
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import jax
from jax import export

from stratum.digests import digest
from stratum.inference.fit import Fit
from stratum.runtime.compiling import traced_alone

_folder: Path | None = None
export.register_namedtuple_serialization(Fit, serialized_name="stratum.Fit")


def keep_traces(folder: Path | None) -> None:
    global _folder
    _folder = folder


def traced_once(function: Callable[..., Any]) -> Callable[..., Any]:
    """For directly inside an outermost `jit`. It returns arrays, a `Fit`, or tuples of those."""

    @traced_alone
    @wraps(function)
    def run(*arguments: Any) -> Any:
        if _folder is None:
            return function(*arguments)
        leaves, structure = jax.tree.flatten(arguments)
        arrays = [own for own in leaves if isinstance(own, jax.Array)]
        # Whatever `jit` has not turned into an array is a static argument.
        kinds = [str(jax.typeof(own)) if isinstance(own, jax.Array) else own for own in leaves]
        platform = export.default_export_platform()
        key = _software(), function.__module__, function.__qualname__, platform, kinds
        path = _folder / digest([key, _described(structure), jax.enable_x64.value])
        if path.exists():
            return export.deserialize(bytearray(path.read_bytes())).call(*arrays)

        def of_arrays(*given: jax.Array) -> Any:
            left = iter(given)
            whole = [next(left) if isinstance(own, jax.Array) else own for own in leaves]
            return function(*jax.tree.unflatten(structure, whole))

        content = export.export(jax.jit(of_arrays))(*arrays).serialize()
        _save(content, path)
        return export.deserialize(content).call(*arrays)

    return run


@cache
def _software() -> str:
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    libraries = [version(name) for name in ("jax", "jaxlib", "optax", "numpy")]
    return digest([libraries, [file.read_bytes() for file in sources]])


def _described(structure: Any) -> list[Any]:
    """Its own text holds addresses, which differ between processes."""
    return [structure.node_data(), [_described(own) for own in structure.children()]]


def _save(content: bytearray, path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with NamedTemporaryFile(dir=path.parent, delete=False) as file:
            file.write(content)
        Path(file.name).replace(path)
    except OSError:
        pass  # A cache that cannot be written only makes the next run slower.
