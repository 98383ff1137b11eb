"""Fits of many parameters, with normal priors, to many independent records."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array

from stratum.errors import FitError
from stratum.inference.fit import Fit, maximise
from stratum.runtime.traces import traced_once

Parameters = TypeVar("Parameters")

_GROUPS = 1024
_ROUNDS = 12


class Prior(NamedTuple):
    """Normal about `mean`. A part with sd `shared` is common to all rows, which pools them."""

    mean: np.ndarray | float
    sd: np.ndarray | float
    shared: np.ndarray | float = 0.0


def fit_records(
    log_likelihood: Callable[[Parameters, Any], Array],
    priors: Parameters,
    records: Any,
    weights: np.ndarray,
    what: str,
    start: Parameters | None = None,
) -> Parameters:
    """The posterior mode. `priors` has the parameters' structure, with a `Prior` at each leaf.

    L-BFGS is slow when parameters are unevenly determined, so every few steps they are whitened
    with the outer products of groups of records' gradients, which estimate the information.
    """
    leaves, structure = jax.tree.flatten(priors, is_leaf=lambda leaf: isinstance(leaf, Prior))
    means = [np.asarray(leaf.mean, dtype=float) for leaf in leaves]
    template = jax.tree.unflatten(structure, means)
    mean = np.concatenate([np.ravel(leaf.mean) for leaf in leaves])
    root = _prior_root(leaves)

    # Dealing records out like cards makes the groups alike. Padding has weight 0.
    count = len(weights)
    order = np.arange(-(-count // (4 * _GROUPS)) * 4 * _GROUPS).reshape(-1, _GROUPS).T
    grouped = jax.tree.map(lambda values: values[order % count], records)
    data = jax.device_put((template, grouped, np.where(order < count, weights[order % count], 0.0)))

    standard = np.zeros(len(mean))
    if start is not None:
        flat = np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(start)])
        standard = np.linalg.solve(root, flat - mean)
    for round_ in range(_ROUNDS):
        point = mean + root @ standard
        slopes = np.asarray(_group_slopes(log_likelihood, point, *data)) @ root
        if not np.isfinite(slopes).all():
            break
        slopes -= slopes.mean(axis=0)
        whitening = np.linalg.inv(np.linalg.cholesky(slopes.T @ slopes + np.eye(len(mean)))).T
        fit = _maximise(
            log_likelihood, point, root @ whitening, standard, whitening, 12 + 10 * round_, *data
        )
        standard = standard + whitening @ np.asarray(fit.point)
        # Slopes are in standard errors only if the whitening was done close by.
        if fit.converged and np.mean(np.square(fit.point)) < 1:
            parts = np.split(mean + root @ standard, np.cumsum([np.size(p.mean) for p in leaves]))
            shapes = [np.shape(leaf.mean) for leaf in leaves]
            return jax.tree.unflatten(structure, list(map(np.reshape, parts, shapes)))
    raise FitError(f"the fit of {what} did not converge")


def _prior_root(priors: list[Prior]) -> np.ndarray:
    """A Cholesky factor of the covariance of all the parameters, flattened."""
    size = sum(np.size(prior.mean) for prior in priors)
    covariance, start = np.zeros((size, size)), 0
    for mean, sd, shared in priors:
        rows, *rest = np.shape(mean) or (1,)
        separate = np.diag(np.broadcast_to(sd, np.shape(mean)).ravel() ** 2)
        common = np.diag(np.broadcast_to(shared, rest).ravel() ** 2)
        block = separate + np.kron(np.ones((rows, rows)), common)
        covariance[start : start + len(block), start : start + len(block)] = block
        start += len(block)
    return np.linalg.cholesky(covariance)


def _group_total(
    log_likelihood: Callable, point: Array, template: Any, records: Any, weights: Array
) -> Array:
    parameters = ravel_pytree(template)[1](point)
    return weights @ jax.vmap(log_likelihood, (None, 0))(parameters, records)


@partial(jax.jit, static_argnums=0)
@traced_once
def _group_slopes(log_likelihood: Callable, point: Array, template: Any, *groups: Any) -> Array:
    slope = jax.grad(partial(_group_total, log_likelihood))
    return jax.lax.map(lambda group: slope(point, template, group[0], group[1] ** 0.5), groups)


@partial(jax.jit, static_argnums=0)
@traced_once
def _maximise(
    log_likelihood: Callable,
    point: Array,
    to_point: Array,
    standard: Array,
    to_standard: Array,
    evaluations: int,
    template: Any,
    *groups: Any,
) -> Fit:
    records, weights = jax.tree.map(lambda values: values.reshape(-1, *values.shape[2:]), groups)

    def log_posterior(step: Array) -> Array:
        total = _group_total(log_likelihood, point + to_point @ step, template, records, weights)
        return total - ((standard + to_standard @ step) ** 2).sum() / 2

    # A slope of 0.1 here is a tenth of a standard error from the optimum.
    return maximise(log_posterior, 0 * point, tolerance=0.1, max_evaluations=evaluations, memory=20)
