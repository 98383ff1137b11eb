"""Time large problems and the genotype sum, on an otherwise idle machine.

python benchmarks/speed.py DATA [python] [seeds] [engine] [depth] [nuts] [search]

DATA holds provedit/ and mixtures/.
"""

import resource
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import jax
import numpy as np
import pandas as pd

import stratum
from stratum.engine.genotype_sum import genotype_sum, stored_tables
from stratum.engine.graph import Factor, MarkerGraph
from stratum.engine.plan import plan_sum
from stratum.engine.terms import table_copies
from stratum.genetics.database import Database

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
        sds = np.std([run.table.filter(like="log_evidence") for run in runs], axis=0, ddof=1)[
            matters
        ]
        reported = np.mean([run.errors for run in runs], axis=0)[matters]
        print(
            f"{model}: {len(sds)} evidences, rms sd {np.sqrt(np.mean(sds**2)):.3f}, largest "
            f"{sds.max():.3f}, {np.mean(sds <= 0.1):.0%} within 0.1; reported {reported.mean():.3f}"
        )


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
        markers = [MarkerGraph(factors, np.full(10, 0.1), (2,) * unknowns, 0.01)] * 20
        shape = 20 * len(factors), len(table_copies(unknowns, window)), 32
        with jax.enable_x64():
            plan = plan_sum(markers, {(window, 0): shape[0]})
            tables = jax.device_put(np.random.default_rng(0).normal(size=shape))

            def total(tables, plan):
                return genotype_sum(plan, (stored_tables(tables),)).sum()

            seconds = []
            for function in map(stratum.jit_for_one_core, (total, jax.grad(total))):
                function(tables, plan).block_until_ready()
                # One call can be shorter than a tick of the CPU clock.
                start, calls = time.process_time(), 0
                while time.process_time() < start + 1:
                    function(tables, plan).block_until_ready()
                    calls += 1
                seconds.append((time.process_time() - start) / calls)
        terms = np.count_nonzero(plan.terms.sources, axis=(1, 2)).cumsum()
        terms = np.diff(np.r_[0, terms][np.asarray(plan.steps[:, :2])]).sum()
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
        own = peaks[peaks["sample"] == sample]
        timed(
            sample,
            partial(stratum.search, own, people, table, calibration="globalfiler", contributors=4),
        )
    print(f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB")


if __name__ == "__main__":
    studies = {study.__name__: study for study in (python, seeds, engine, depth, nuts, search)}
    for name in sys.argv[2:] or studies:
        studies[name](Path(sys.argv[1]).resolve() / "provedit")
