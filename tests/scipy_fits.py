"""Cross-validation the plain way: SciPy fits each fold of each marker in turn, from scratch."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from scipy.optimize import minimize

import stratum
from stratum.models.gaussian.candidate_fit import problem_of, records_of
from stratum.runtime.padding import bucket_size


@partial(stratum.jit_for_one_core, static_argnums=0)
@partial(jax.value_and_grad, argnums=1)
def _loss(law, relative, scales, columns, weights):
    each = law.log_density(relative * scales, columns[0], list(columns[1:]))
    return -jnp.where(weights > 0, each * weights, 0.0).sum()


def fit_by_scipy(selection, records, name):
    """The selection's `fits` of one candidate, with SciPy's in place of ours.

    `records` has the selection's folds in a column `fold`.
    """
    candidate = selection.candidates[name]
    rivals = [rival for rival in selection.candidates.values() if rival.part == candidate.part]
    groups = records_of(records, rivals).groupby(["component", "marker"], observed=True)
    fits, rows = selection.fits[selection.fits["candidate"] == name], []
    signed, fraction = candidate.form.kinds
    for key, group in fits.groupby(["component", "marker"], sort=False):
        columns, folds, starts = problem_of(candidate, groups.get_group(key))
        at = np.arange(bucket_size(512, len(folds)))
        columns, folds = (
            jnp.array(columns[:, at % len(folds)]),
            np.where(at < len(folds), folds[at % len(folds)], -1),
        )
        for fold in group["fold"]:
            trained, found = (folds != fold) & (folds >= 0), []
            for scales in starts:
                data = scales, columns, jnp.array(trained / trained.sum())
                bounds = zip(
                    np.where(signed, None, 0.0), np.where(fraction, 1 / scales, None), strict=True
                )
                fit = minimize(
                    lambda point, data=data: jax.device_get(_loss(candidate.law, point, *data)),
                    np.ones(len(scales)),
                    jac=True,
                    method="L-BFGS-B",
                    bounds=list(bounds),
                    options={"ftol": 1e-14, "gtol": 1e-8, "maxiter": 2000, "maxcor": 20},
                )
                held_out = _loss(candidate.law, fit.x, scales, columns, 1.0 * (folds == fold))[0]
                found.append((-fit.fun * trained.sum(), -float(held_out)))
            rows.append(max(found))
    return fits.assign(**pd.DataFrame(rows, fits.index, ["trained", "log_likelihood"]))


def fold_errors(fits):
    sums = fits.groupby(["component", "fold"])[["log_likelihood", "records"]].sum()
    return -sums["log_likelihood"] / sums["records"]
