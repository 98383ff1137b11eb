"""Which device computes, and how much room it has."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import jax
import psutil

from stratum.errors import InputError


def on_device(name: str | None) -> AbstractContextManager[Any]:
    """Within this block and thread, compute on `cpu`, `gpu` or `gpu:1`. None leaves it to JAX."""
    if name is None:
        return nullcontext()
    kind, _, index = name.casefold().partition(":")
    if kind not in ("cpu", "gpu", "cuda") or not (index or "0").isdecimal():
        raise InputError(f"the device is cpu, gpu or one such as gpu:1, and not {name!r}")
    try:
        return jax.default_device(jax.devices(kind)[int(index or 0)])
    except (RuntimeError, IndexError):
        present = ", ".join(f"{device.platform}:{at}" for at, device in enumerate(jax.devices()))
        raise InputError(
            f"there is no device {name}: JAX finds {present}. An NVIDIA GPU needs stratum-dna[cuda]"
        ) from None


def current_device() -> Any:
    chosen = jax.default_device.value
    return jax.devices(chosen)[0] if isinstance(chosen, str | None) else chosen


def host() -> Any:
    return jax.devices("cpu")[0]


def is_accelerator() -> bool:
    return bool(current_device().platform != "cpu")


def device_bytes() -> float:
    """Of the accelerator's memory, or else the machine's."""
    return float(
        (current_device().memory_stats() or {}).get("bytes_limit") or psutil.virtual_memory().total
    )
