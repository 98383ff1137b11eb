"""Fifty real samples as one stack, beside a loop over them: values, gradients and CPU time.

python benchmarks/stacking.py DATA [UNKNOWNS ...], where DATA holds provedit/ and mixtures/.
"""

import sys
import time
from pathlib import Path

import jax
import numpy as np

import stratum

SAMPLES = 50


def evidences(data: Path, name: str) -> list:
    if name == "gamma":
        folder = data / "mixtures/paper_mixtures"
        model = stratum.choose_model(folder / "calibration_paper_table1_T30.json")
        peaks, table = folder / "mixtures_bracket.csv", folder / "freq_AfAm_bracket_approx.csv"
    else:
        efm = {"model": name, "kit": "globalfiler", "threshold": 50}
        options = efm if name == "euroformix" else {"calibration": "globalfiler"}
        model = stratum.choose_model(**options)
        peaks, table = data / "provedit/globalfiler/25s/evaluation.csv.gz", "nist1036"
    samples = [run for _, run in stratum.read_profiles(peaks).groupby("sample")]
    table = stratum.read_frequencies(table)
    chosen = np.linspace(0, len(samples) - 1, SAMPLES).astype(int)
    return [model.observe(samples[at], table) for at in chosen]


def cpu_seconds(work) -> tuple[float, object]:
    result, calls, start = jax.block_until_ready(work()), 0, time.process_time()
    while time.process_time() < start + 1.5:
        jax.block_until_ready(work())
        calls += 1
    return (time.process_time() - start) / calls, result


def compare(observed: list, unknowns: int, draws: int) -> str:
    rng, first = np.random.default_rng(0), observed[0]
    shares = rng.dirichlet(np.full(unknowns, 3), draws).T
    parameters = stratum.MixtureParameters(
        shares, 0 * shares, 0.3 * rng.normal(size=(first.nuisance_count, draws))
    )
    likelihoods = [evidence.likelihood(stratum.Proposition(unknowns)) for evidence in observed]
    stacked, cells = stratum.stack(likelihoods), []
    by_sample = jax.tree.map(lambda values: np.stack([values] * SAMPLES), parameters)

    def total(parameters, likelihood):
        values = likelihood(parameters)
        return values.sum(), values

    for function in total, jax.grad(total, has_aux=True):
        compiled = stratum.jit_for_one_core(function)
        looping, each = cpu_seconds(
            lambda run=compiled: [run(parameters, one) for one in likelihoods]
        )
        stacking, together = cpu_seconds(lambda run=compiled: run(by_sample, stacked))
        expected = jax.tree.map(lambda *rows: np.stack(rows), *each)
        compared = (expected[1], together[1]) if function is total else (expected, together)
        jax.tree.map(lambda *pair: np.testing.assert_allclose(*pair, 1e-9, 1e-9), *compared)
        cells += [f"{1e3 * looping / SAMPLES:.2f}", f"{stacking / looping:.2f}"]
    return " | ".join(cells)


if __name__ == "__main__":
    print("| Model | Unknowns | Draws | Value, CPU-ms | Stack over loop | Gradient | The same |")
    with jax.enable_x64():
        for name in "molecular", "gamma", "euroformix":
            observed = evidences(Path(sys.argv[1]), name)
            for unknowns in map(int, sys.argv[2:] or [2, 3]):
                for draws in 1, 32:
                    row = compare(observed, unknowns, draws)
                    print(f"| `{name}` | {unknowns} | {draws} | {row} |", flush=True)
