"""Traced programs on disk. JAX keeps what it compiles, but must trace a program to look that up,
and for a small case tracing takes longer than the work.

Only the command line turns this on. In Python, code can change without any file of ours changing.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import jax
from jax import export

from stratum.digests import digest
from stratum.runtime.compiling import traced_alone
from stratum.runtime.devices import current_device

_folder: Path | None = None
_CHECKSUM = sha256().digest_size


def keep_traces(folder: Path | None) -> None:
    global _folder
    _folder = folder


def returned_by_programs(kind: type) -> Any:
    """Let a function that is `traced_once` return this named tuple."""
    return export.register_namedtuple_serialization(kind, serialized_name=kind.__qualname__)


def traced_once(function: Callable[..., Any]) -> Callable[..., Any]:
    """For directly inside an outermost `jit`, whose result is not differentiated."""

    @traced_alone
    @wraps(function)
    def run(*arguments: Any) -> Any:
        if _folder is None:
            return function(*arguments)
        leaves, structure = jax.tree.flatten(arguments)
        arrays = [leaf for leaf in leaves if isinstance(leaf, jax.Array)]
        # Whatever `jit` has not turned into an array is a static argument.
        kinds = [str(jax.typeof(leaf)) if isinstance(leaf, jax.Array) else leaf for leaf in leaves]
        on_cpu = current_device().platform == "cpu"
        platform = "cpu" if on_cpu else export.default_export_platform()
        key = _software(), function.__module__, function.__code__.co_firstlineno, platform, kinds
        path = _folder / digest([key, _described(structure), jax.enable_x64.value])

        def of_arrays(*given: jax.Array) -> Any:
            left = iter(given)
            whole = [next(left) if isinstance(leaf, jax.Array) else leaf for leaf in leaves]
            return function(*jax.tree.unflatten(structure, whole))

        if not (content := _load(path)):
            content = export.export(jax.jit(of_arrays), platforms=[platform])(*arrays).serialize()
            _save(content, path)
        return export.deserialize(content).call(*arrays)

    return run


@cache
def _software() -> str:
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    libraries = [version(name) for name in ("jax", "jaxlib", "optax", "numpy")]
    return digest([libraries, [file.read_bytes() for file in sources]])


def _described(structure: Any) -> list[Any]:
    """A tree's own text holds addresses, which differ between processes."""
    return [structure.node_data(), [_described(child) for child in structure.children()]]


def _load(path: Path) -> bytearray | None:
    """Nothing for an entry that is missing or damaged, which is then made again."""
    with suppress(OSError):
        stored = path.read_bytes()
        if stored[:_CHECKSUM] == sha256(stored[_CHECKSUM:]).digest():
            return bytearray(stored[_CHECKSUM:])
    return None


def _save(content: bytearray, path: Path) -> None:
    # A cache that cannot be written only makes the next run slower.
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with NamedTemporaryFile(dir=path.parent, delete=False) as file:
            file.write(sha256(content).digest() + content)
        Path(file.name).replace(path)
