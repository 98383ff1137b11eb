"""Double precision, compiling and the compile cache, without touching JAX's settings on import."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import jax
from platformdirs import user_cache_path


def double_precision() -> AbstractContextManager[None]:
    """Compute in 64 bits within this block, in this thread."""
    return jax.enable_x64(True)


def require_double_precision() -> None:
    """Refuse to run in 32 bits, where the genotype sum would underflow unnoticed."""
    if not jax.enable_x64.value:
        raise RuntimeError(
            "stratum's likelihoods need double precision: call them, and any jax.grad of them, "
            "inside `with jax.enable_x64():`"
        )


def jit_for_one_core(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """`jax.jit` for an outermost program that is made of many small steps.

    XLA would split each step between cores, and handing it over takes longer than the step.
    """
    passes = {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"}
    return jax.jit(function, compiler_options=passes, **options)


def enable_compile_cache(directory: str | Path | None = None) -> Path:
    """Keep compiled programs on disk, so that the next process starts warm. Return the folder.

    The cache holds programs only. Profiles are arguments to them and are never stored.
    """
    directory = directory or jax.config.values["jax_compilation_cache_dir"]
    folder = str(directory or user_cache_path("stratum"))
    jax.config.update("jax_compilation_cache_dir", folder)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    return Path(folder)
