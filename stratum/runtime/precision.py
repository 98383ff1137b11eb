"""Double precision, without touching JAX's settings on import."""

from contextlib import AbstractContextManager

import jax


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
