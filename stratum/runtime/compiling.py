"""How programs are compiled and kept. Importing stratum changes none of JAX's settings."""

import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from threading import RLock
from typing import Any

import jax
from platformdirs import user_cache_path

_TRACING = RLock()


def traced_alone(function: Callable[..., Any]) -> Callable[..., Any]:
    """JAX can fail when two threads differentiate one cached program, so they take turns.

    Tracing holds Python's lock in any case. Compiling and running stay side by side.
    """

    @wraps(function)
    def run(*arguments: Any, **options: Any) -> Any:
        with _TRACING:
            return function(*arguments, **options)

    return run


def jit_for_one_core(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """`jax.jit` for an outermost program that is made of many small steps.

    XLA would split each step between cores, and handing it over takes longer than the step.
    """
    passes = {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"}
    return jax.jit(traced_alone(function), compiler_options=passes, **options)


def enable_compile_cache(directory: str | Path | None = None) -> Path:
    """Keep compiled programs on disk, so that the next process starts warm. Return the folder.

    The cache holds programs only. Profiles are arguments to them and are never stored.
    """
    directory = directory or jax.config.values["jax_compilation_cache_dir"]
    folder = str(directory or user_cache_path("stratum"))
    jax.config.update("jax_compilation_cache_dir", folder)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    if not isinstance(warnings.showwarning, _Mender):
        warnings.showwarning = _Mender(warnings.showwarning)
    return Path(folder)


class _Mender:
    """JAX warns of an entry that it cannot read, and never replaces it. Once removed, it is."""

    def __init__(self, show: Callable[..., None]) -> None:
        self.show = show

    def __call__(self, message: Warning | str, *place: Any, **options: Any) -> None:
        damaged = re.match(
            r"Error reading persistent compilation cache entry for '(\w+)'", str(message)
        )
        if damaged is None:
            return self.show(message, *place, **options)
        for entry in Path(jax.config.values["jax_compilation_cache_dir"]).glob(
            f"{damaged[1]}-*-cache"
        ):
            with suppress(OSError):
                entry.unlink()
