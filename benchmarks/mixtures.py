"""Studies on the sequencing paper's 60 real mixtures. DATA holds mixtures/.

python benchmarks/mixtures.py DATA count MODEL MAXIMUM [free-noise]   counts; resumable
python benchmarks/mixtures.py DATA maxima   the search against many random starts
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import stratum
from stratum.inference.estimates import maximised
from stratum.inference.evidence import resident_likelihood
from stratum.inference.landscape import Landscape
from stratum.inference.mixture_prior import MixturePrior
from stratum.runtime.lockstep import finish
from stratum.runtime.precision import double_precision

RESULTS = Path(__file__).parent / "results"
THRESHOLD = 30
"""Where the public data were cut."""


def study(data: Path, model: str) -> tuple[pd.DataFrame, dict, object, dict]:
    """The profiles, references, frequencies and model options."""
    folder = data / "mixtures" / "paper_mixtures"
    options = {"model": model, "threshold": THRESHOLD}
    names, table = "bracket", "bracket_approx"
    if model == "euroformix":
        names = table = "lusplus"
        options["kit"] = data / "mixtures" / "kits" / "ForenSeq.csv"
    else:
        options["calibration"] = folder / "calibration_paper_table1_T11.json"
    return (
        stratum.read_profiles(folder / f"mixtures_{names}.csv"),
        stratum.read_genotypes(folder / f"refs_{names}.csv"),
        stratum.read_frequencies(folder / f"freq_AfAm_{table}.csv", 0.00146),
        options,
    )


def count(data: Path, model: str, maximum: str, noise: str = "") -> None:
    peaks, _, frequencies, options = study(data, model)
    options |= {"noise_by_frequency": False} if noise else {}
    path = RESULTS / f"mixtures-{model}-{maximum}{noise}.csv"
    RESULTS.mkdir(exist_ok=True)
    table = pd.read_csv(path) if path.exists() else pd.DataFrame({"sample": []})
    for name, profile in peaks.groupby("sample"):
        if name not in set(table["sample"]):
            start = time.process_time()
            result = stratum.noc(
                profile,
                frequencies=frequencies,
                max_contributors=int(maximum),
                progress=False,
                **options,
            )
            table = pd.concat([table, result.table.assign(seconds=time.process_time() - start)])
            table.to_csv(path, index=False)

    # A sample's name starts with its number of people.
    truth = pd.DataFrame({"sample": table["sample"], "contributors": table["sample"].str[0]})
    score = stratum.score(path, truth)
    print(score, score.confusion, table["seconds"].describe().round(1), sep="\n")
    true = truth.set_index("sample")["contributors"].astype(int)
    for ratio in (0, 0.1, 0.15, 0.2, 0.25, 0.3):
        counts = stratum.maximum_allele_count(peaks, THRESHOLD, ratio)
        right = (counts == true[counts.index]).mean()
        print(f"maximum allele count, back stutter filter {ratio}: {right:.3f}")


def maxima(data: Path, cases: int = 150, starts: int = 24) -> None:
    rng, gaps = np.random.default_rng(1), []
    studies = [study(data, model) for model in ("gamma", "negative-binomial", "euroformix")]
    for case in range(cases):
        peaks, people, frequencies, options = studies[case % 3]
        name = rng.choice(peaks["sample"].unique())
        # True and false people of interest, as in the paper; and at times one contributor too many.
        count = int(name[0]) + int(name[0] == "2" and rng.random() < 0.4)
        known = {"Ref1": people["Ref1"]} if count == 4 else {}
        poi = f"Ref{rng.integers(len(known) + 1, count + 1 if rng.random() < 0.6 else 11)}"
        hp = stratum.Proposition(count, known | {poi: people[poi]})
        hd = stratum.Proposition(count, known, typed={poi: people[poi]})
        model = stratum.choose_model(**options)
        evidence = model.observe(peaks[peaks["sample"] == name], frequencies, hp.people)
        for estimate in finish(maximised(evidence, [hp, hd], MixturePrior())):
            proposition = estimate.proposition
            likelihood = resident_likelihood(evidence, proposition)
            landscape, values = Landscape(evidence, likelihood, proposition, 0), []
            for start in range(starts):
                point = landscape.first_guess()
                point[:count] = np.sqrt(rng.dirichlet(np.full(count, [1, 0.4][start % 2])))
                values.append(finish(landscape.climb(landscape.off_bounds(point))).value)
            gaps.append(
                (estimate.log_likelihood - max(values), np.mean(values < np.max(values) - 0.01))
            )
            if gaps[-1][0] < -0.01:
                print(f"{model.name}, {name}, {proposition}: {gaps[-1][0]:.2f}", flush=True)
    below, single = np.transpose(gaps)
    print(f"{(below < -0.01).sum()} of {len(gaps)} maxima are over 0.01 below the best start's")
    print(f"{(below > 0.01).sum()} are over 0.01 above; one start misses {single.mean():.1%}")


if __name__ == "__main__":
    stratum.enable_compile_cache()
    with double_precision():
        {"count": count, "maxima": maxima}[sys.argv[2]](Path(sys.argv[1]), *sys.argv[3:])
