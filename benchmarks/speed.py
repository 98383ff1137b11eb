"""Time large problems and the genotype sum, on an otherwise idle machine.

python benchmarks/speed.py DATA [STUDY ...]

DATA holds provedit/ and mixtures/. The studies are python, seeds, engine, likelihood, host, depth,
nuts and search.
"""

import resource
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest.mock import patch

import jax
import numpy as np
import pandas as pd
from jax.tree_util import Partial

import stratum
from stratum.engine.graph import Factor, MarkerGraph, Summand
from stratum.engine.plan import Room, plan_sum
from stratum.engine.streaming import streamed_sum
from stratum.engine.terms import Chunking, state_count
from stratum.genetics.database import Database
from stratum.runtime import devices, lockstep

C09 = "C09_RD14-0003-30_31_32-1;4;4-M2a-0.75IP-Q0.6_003.10sec.fsa"
MODELS = ("gaussian", "molecular")


def training(folder: Path) -> list[Path]:
    return [
        folder / "calibration.csv.gz",
        folder.parent / "genotypes.xlsx",
        folder / "calibration_donors.csv",
    ]


def timed(label: str, work: Callable, states: tuple[str, ...] = ("cold", "warm")):
    for state in states:
        wall, cpu = time.perf_counter(), time.process_time()
        result = work()
        print(
            f"{label}, {state}: {time.perf_counter() - wall:.2f} s, "
            f"{time.process_time() - cpu:.2f} CPU-s"
        )
    return result


def python(provedit: Path) -> None:
    """The work that NOCIt was timed on, and the largest counts. Cold is without a compile cache."""
    folder = provedit / "identifiler-plus/10s"
    peaks = stratum.read_profiles(folder / "evaluation.csv.gz").query("sample == @C09")
    for model in MODELS:
        calibration = timed(
            f"calibrate {model}", partial(stratum.calibrate, *training(folder), model=model)
        )
        count = partial(stratum.noc, peaks, calibration, "nist1036")
        timed(f"C09 {model} 1..5", count)
        timed(f"C09 {model} 1..3", partial(count, max_contributors=3), ("warm",))
    peaks = stratum.read_profiles(provedit / "globalfiler/25s/evaluation.csv.gz")
    peaks = peaks[
        peaks["sample"] == peaks["sample"][peaks["sample"].str.contains("1;1;1;1;1")].iloc[0]
    ]
    for most in (7, 8):
        count = partial(stratum.noc, peaks, "globalfiler", "nist1036", max_contributors=most)
        timed(f"five people, GlobalFiler, 1..{most}", count, ("cold",))
    print(f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB")


def seeds(provedit: Path) -> None:
    """The spread of the log evidence over 6 seeds, wherever the posterior is above 1%."""
    folder = provedit / "identifiler-plus/10s"
    peaks = stratum.read_profiles(folder / "evaluation.csv.gz")
    peaks = peaks[peaks["sample"].isin([C09, *peaks["sample"].unique()[7::20]])]
    for model in MODELS:
        calibration = stratum.calibrate(*training(folder), model=model)
        runs = [stratum.noc(peaks, calibration, "nist1036", seed=seed) for seed in range(6)]
        matters = np.mean([run.posterior for run in runs], axis=0) > 0.01
        log_evidences = [run.table.filter(like="log_evidence") for run in runs]
        sds = np.std(log_evidences, axis=0, ddof=1)[matters]
        reported = np.mean([run.errors for run in runs], axis=0)[matters]
        print(
            f"{model}: {len(sds)} evidences, rms sd {np.sqrt(np.mean(sds**2)):.3f}, largest "
            f"{sds.max():.3f}, {np.mean(sds <= 0.1):.0%} within 0.1; reported {reported.mean():.3f}"
        )


def cpu_seconds(function: Callable, *arguments) -> float:
    compiled, arguments = stratum.jit_for_one_core(function), jax.device_put(arguments)
    jax.block_until_ready(compiled(*arguments))
    # One call can be shorter than a tick of the CPU clock.
    start, calls = time.process_time(), 0
    while time.process_time() < start + 1:
        jax.block_until_ready(compiled(*arguments))
        calls += 1
    return (time.process_time() - start) / calls


def likelihood(provedit: Path) -> None:
    """One GlobalFiler profile's value and gradient, and its value on an accelerator's schedule."""
    peaks = stratum.read_profiles(provedit / "globalfiler/25s/evaluation.csv.gz")
    peaks = [run for _, run in peaks.groupby("sample")][200]
    table = stratum.read_frequencies("nist1036")
    efm = stratum.choose_model(model="euroformix", kit="globalfiler", threshold=50)
    molecular = stratum.choose_model("globalfiler")

    def total(parameters, likelihood):
        return likelihood(parameters).sum()

    for model, unknowns, draws in [
        *((molecular, u, d) for u in (3, 5) for d in (1, 32)),
        (efm, 3, 1),
        (efm, 4, 1),
    ]:
        evidence, rng = model.observe(peaks, table), np.random.default_rng(0)
        shares = rng.dirichlet(np.full(unknowns, 3), draws).T
        parameters = stratum.MixtureParameters(
            shares, 0 * shares, 0.3 * rng.normal(size=(evidence.nuisance_count, draws))
        )
        with jax.enable_x64():
            planned = evidence.likelihood(stratum.Proposition(unknowns))
            value, both = (
                cpu_seconds(f, parameters, planned) for f in (total, jax.value_and_grad(total))
            )
            with (
                patch.object(devices, "is_accelerator", lambda: True),
                jax.default_matmul_precision("highest"),
            ):
                waves = cpu_seconds(
                    total, parameters, evidence.likelihood(stratum.Proposition(unknowns))
                )
        print(
            f"{model.name}, {unknowns} unknowns, {draws} draws: {value / draws * 1e6:.0f} us a "
            f"draw; gradient {both / value:.1f} times; in waves {waves / value:.0f} times"
        )


def host(provedit: Path) -> None:
    """The part of a count that is outside compiled code, which a GPU would not shorten."""
    peaks = stratum.read_profiles(provedit / "globalfiler/25s/evaluation.csv.gz")
    names, inside, alone = peaks["sample"].unique()[::12], [], lockstep._alone
    count = partial(
        stratum.noc, peaks[peaks["sample"].isin(names)], "globalfiler", "nist1036", workers=1
    )
    count(samples=names[0])

    def clocked(call):
        start, result = time.perf_counter(), alone(call)
        inside.append(time.perf_counter() - start)
        return result

    with patch.object(lockstep, "_alone", clocked):
        start, _ = time.perf_counter(), count()
    outside = time.perf_counter() - start - sum(inside)
    outside, within = (1e3 * seconds / len(names) for seconds in (outside, sum(inside)))
    print(f"a profile: {outside:.0f} ms outside compiled code, and {within:.0f} ms inside")


def engine(_: Path) -> None:
    """Twenty markers of ten alleles, with stutter windows, for 32 draws."""
    # A term is two loads and a multiply-add, as in BLAS's dot product of vectors in the L1 cache.
    rows = np.broadcast_to(np.ones(1024), (2_000_000, 1024))
    start = time.process_time()
    np.vecdot(rows, np.ones(1024))
    floor = (time.process_time() - start) / rows.size
    print(f"floor: {floor * 1e9:.3f} ns a term")
    for unknowns, window in [(3, 1), (5, 1), (3, 2), (4, 2), (3, 3), (4, 3)]:
        factors = tuple(Factor(tuple(range(a, a + window))) for a in range(11 - window))
        graph = MarkerGraph(factors, (2,) * unknowns)
        length, longest = graph.table_lengths[0], state_count(window - 1, 0, graph.copies)
        starts = length * np.arange(20 * len(factors)).reshape(20, -1)
        summands = [Summand(graph, starts[at], at, 10 * at, np.zeros(10, int)) for at in range(20)]
        room = Room(
            starts.size * length,
            starts.size * longest + 2,
            256,
            16,
            Chunking(4, 96 if unknowns > 3 else 48),
        )

        def total(tables, plan, length=length, longest=longest):
            table_at = Partial(
                lambda values, entry, finish: finish(
                    jax.lax.dynamic_slice_in_dim(values, entry, length)
                ),
                tables,
            )
            population = np.full(200, 0.1), np.array(0.01), np.zeros(1)
            return streamed_sum(
                longest, plan, table_at, Partial(lambda values: values, tables), *population
            ).sum()

        with jax.enable_x64():
            plan = plan_sum(summands, 200, room)
            arguments = -np.random.default_rng(0).random((room.entries, 32)), plan
            seconds = [cpu_seconds(function, *arguments) for function in (total, jax.grad(total))]
        terms = np.count_nonzero(plan.schedule.terms.sources, axis=(1, 2)).cumsum()
        terms = np.diff(np.r_[0, terms][np.asarray(plan.schedule.operations[:, :2])]).sum()
        print(
            f"{unknowns} unknowns, window {window}: {seconds[0] / 32 * 1e3:.3f} ms a draw, "
            f"{seconds[0] / 32 / terms * 1e9:.2f} ns a term; "
            f"{seconds[0] / 32 / terms / floor:.0f} times the floor; "
            f"gradient {seconds[1] / seconds[0]:.1f} times"
        )


def depth(provedit: Path) -> None:
    """The tutorial calibration, and large LRs with the peak memory so far."""
    mixtures = provedit.parent / "mixtures"
    tutorial = mixtures / "mpsproto/tutorial_calibration_data.csv"
    timed("tutorial calibration", partial(stratum.calibrate, tutorial))
    files = (mixtures / f"euroformix/GF_{name}.csv" for name in ("evid", "refs", "freq"))
    capillary = partial(
        stratum.lr, *files, poi="K48", model="euroformix", kit="globalfiler", threshold=75
    )
    sequenced = partial(
        stratum.lr,
        *(mixtures / f"extra/sim_4p_T11{name}.csv" for name in ("", "_refs")),
        mixtures / "paper_mixtures/freq_AfAm_bracket_approx.csv",
        poi="genRef1",
        calibration=mixtures / "paper_mixtures/calibration_paper_table1_T11.json",
    )
    for label, work in {
        "GF_evid, 4 unknowns": partial(capillary, contributors=4),
        "sim_4p_T11, 4 unknowns": partial(sequenced, contributors=4),
        "GF_evid, 5 unknowns, back stutter": partial(capillary, contributors=5, stutter="back"),
    }.items():
        jax.clear_caches()
        timed(label, work)
        print(f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB")


def nuts(provedit: Path) -> None:
    """Three unknowns, with the default two chains."""
    folder = provedit.parent / "mixtures" / "euroformix"
    case = folder / "ESX17_3p.csv", stratum.Proposition(3), folder / "ESX17_freq.csv"
    peaks = stratum.read_profiles(provedit / "identifiler-plus/10s/evaluation.csv.gz").query(
        "sample == @C09"
    )
    for label, work in {
        "ESX17, euroformix": partial(
            stratum.mixture_posterior, *case, model="euroformix", kit="esx17"
        ),
        "C09, molecular": partial(
            stratum.mixture_posterior, peaks, case[1], "nist1036", calibration="identifiler-plus"
        ),
    }.items():
        posterior = timed(label, work, ("cold",))
        print(f"{posterior.summary['effective_draws'].min():.0f} effective draws at least")


def search(provedit: Path) -> None:
    """A million simulated references, once they are read, against a four-person profile."""
    folder = provedit / "globalfiler/25s"
    truth = pd.read_csv(folder / "truth.csv").query("contributors == 4")
    peaks = stratum.read_profiles(folder / "evaluation.csv.gz")
    table = stratum.read_frequencies("nist1036")
    people = Database.simulated(table, 1_000_000, np.random.default_rng(0))
    for sample in truth["sample"].sample(3, random_state=0):
        profile = peaks[peaks["sample"] == sample]
        timed(
            sample,
            partial(
                stratum.search, profile, people, table, calibration="globalfiler", contributors=4
            ),
        )
    print(f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB")


if __name__ == "__main__":
    studies = {
        study.__name__: study
        for study in (python, seeds, engine, likelihood, host, depth, nuts, search)
    }
    for name in sys.argv[2:] or studies:
        studies[name](Path(sys.argv[1]).resolve() / "provedit")
