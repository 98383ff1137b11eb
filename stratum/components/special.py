"""Special functions in plain arithmetic, which XLA vectorises. XLA's call the C library for each
element on a CPU, take 2 to 7 times as long, and underflow outside log space."""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike

from stratum.runtime import devices

Carry = TypeVar("Carry")

_BITS_OF_ROOT_HALF = int(np.sqrt(0.5).view(np.int64))
_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156)
_SHIFT = 8
_MOST_TERMS = 2000


@jax.custom_jvp
def log(x: Array) -> Array:
    """The logarithm of a positive, finite number, to rounding. At 0 and below it is NaN."""
    if jnp.result_type(x) != jnp.float64:
        return jnp.log(x)
    bits = lax.bitcast_convert_type(x, jnp.int64)
    exponent = (bits - _BITS_OF_ROOT_HALF) >> 52
    near_one = lax.bitcast_convert_type(bits - (exponent << 52), jnp.float64)
    ratio = (near_one - 1) / (near_one + 1)
    series = _polynomial([2 / (2 * power + 1) for power in range(11)], ratio * ratio)
    return jnp.where(x > 0, ratio * series + np.log(2) * exponent.astype(jnp.int32), jnp.nan)


log.defjvps(lambda change, _, x: change / x)


@jax.custom_jvp
def log1p(x: Array) -> Array:
    rounded = 1 + x
    # XLA would simplify (1 + x) - 1 to x, if it could see it.
    return log(rounded) + (x - (abs(rounded) - 1)) / rounded


log1p.defjvps(lambda change, _, x: change / (1 + x))


def log_gamma(x: Array) -> Array:
    """The log of the gamma function at a positive number, to about 1e-14."""
    shifted = x + _SHIFT
    stirling = (shifted - 0.5) * log(shifted) - shifted + np.log(2 * np.pi) / 2
    return stirling + _stirling_error(shifted) - log(_rising(x))


def log_relative_rising(count: Array, step: Array) -> Array:
    """The log of ``1 (1 + step) (1 + 2 step) ...`` with `count` factors, even as `step` nears 0.

    >>> with jax.enable_x64():
    ...     print(jnp.exp(log_relative_rising(jnp.array(3.0), jnp.array(0.5))).round(12))
    3.0
    """
    # The lowest factors are taken out, so that Stirling's series holds for the rest.
    start = 1 / step + _SHIFT
    lowest = log(prod((1 + k * step) / (1 + (count + k) * step) for k in range(_SHIFT)))
    rest = (start + count - 0.5) * log1p(count / start) - count + count * log1p(_SHIFT * step)
    return lowest + rest + _stirling_error(start + count) - _stirling_error(start)


def log_gamma_cdf(shape: ArrayLike, x: ArrayLike) -> Array:
    """The log of the regularised lower incomplete gamma function.

    It is NaN where `x` is both over 10,000 and close to `shape`: a height that varies by under 1%.
    """
    shape, x = jnp.broadcast_arrays(shape, x)
    certain = x > shape + 10 * jnp.sqrt(lax.stop_gradient(shape)) + 40
    x = jnp.where(certain, 1.0, x)
    leading = shape * log(x) - x - log_gamma(shape + 1)
    return jnp.where(certain, 0.0, leading + _log_gamma_series(shape, x))


def with_partials(function: Callable[..., Array]) -> Callable[..., Array]:
    """Let reverse mode through an elementwise loop, in its first two arguments."""
    wrapped = jax.custom_jvp(function)

    @wrapped.defjvp
    def rule(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
        first, second, *rest = primals
        one, zero = jnp.ones_like(first), jnp.zeros_like(first)
        # Linearised, the loop would store every term. This runs it once for both slopes.
        along = partial(jax.jvp, lambda *pair: function(*pair, *rest), (first, second))
        both = jnp.stack([one, zero]), jnp.stack([zero, one])
        value, (by_first, by_second) = jax.vmap(along, out_axes=(None, 0))(both)
        return value, by_first * tangents[0] + by_second * tangents[1]

    return wrapped


def repeat_while(
    needed: Callable[[Carry], Array], body: Callable[[Carry], Carry], start: Carry, most: int
) -> Carry:
    """Repeat a step that does no harm once it is not `needed`, up to `most` times.

    A CPU stops early. An accelerator always takes them all, as it would wait for every test.
    """
    if devices.is_accelerator():
        return lax.fori_loop(0, most, lambda _, carry: body(carry), start, unroll=10)
    return lax.while_loop(
        lambda state: needed(state[1]) & (state[0] < most),
        lambda state: (state[0] + 1, body(state[1])),
        (0, start),
    )[1]


@with_partials
def _log_gamma_series(shape: Array, x: Array) -> Array:
    """The log of ``1 + x / (shape + 1) + x^2 / (shape + 1)(shape + 2) + ...``."""

    def add_terms(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        done, term, total = carry
        for count in range(1, 5):
            term *= x / (shape + (done + count))
            total += term
        return done + 4, term, total

    def unfinished(carry: tuple[Array, Array, Array]) -> Array:
        return carry[1] > 1e-16 * carry[2]

    start = jnp.zeros(()), jnp.ones_like(x), jnp.ones_like(x)
    end = repeat_while(lambda carry: unfinished(carry).any(), add_terms, start, _MOST_TERMS // 4)
    return jnp.where(unfinished(end), jnp.nan, log(end[2]))


def _polynomial(coefficients: list[float] | tuple[float, ...], x: Array) -> Array:
    total = coefficients[-1] * x
    for coefficient in coefficients[-2:0:-1]:
        total = (total + coefficient) * x
    return total + coefficients[0]


def _stirling_error(x: Array) -> Array:
    inverse = 1 / x
    return inverse * _polynomial(_STIRLING, inverse * inverse)


def _rising(x: Array) -> Array:
    # In pairs, x (x + 7) (x + 1) (x + 6) ... shares one square.
    outer = x * (x + _SHIFT - 1)
    return outer * (outer + 6) * ((outer + 10) * (outer + 12))
