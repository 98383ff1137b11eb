"""Validation studies of LRs on real mixtures. DATA holds mixtures/, provedit/ and frequencies/.

python benchmarks/validation.py DATA provedit     50 donors against the GlobalFiler 25 s set
python benchmarks/validation.py DATA euroformix   molecular beside euroformix, on 40 of its mixtures
python benchmarks/validation.py DATA alone        search LRs beside each person's own integrated LR
python benchmarks/validation.py DATA transforms   how uniform the transforms of simulated peaks are

Finished samples are kept in results/, so a study can be stopped and started again.
"""

import re
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from mixtures import study

import stratum
from stratum.cases.transforms import kolmogorov_smirnov

RESULTS = Path("results/validation")
DEPTH_MODELS = ("gamma", "negative-binomial", "euroformix")
EUROFORMIX = {"model": "euroformix", "kit": "globalfiler", "threshold": 100, "stutter": "back"}


def resumed(name: str, peaks: pd.DataFrame, truth: pd.DataFrame, at_once=10, **options):
    """The study's comparisons, some samples at a time."""
    folder, tables = RESULTS / name, []
    folder.mkdir(parents=True, exist_ok=True)
    for start in range(0, len(truth), at_once):
        path, batch = folder / f"{start}.csv", truth[start : start + at_once]
        if not path.exists():
            began, runs = time.perf_counter(), peaks[peaks["sample"].isin(batch["sample"])]
            table = stratum.validate(runs, truth=batch, progress=False, **options).comparisons
            table.assign(seconds=(time.perf_counter() - began) / len(table)).to_csv(
                path, index=False
            )
        tables.append(pd.read_csv(path, dtype={"reference": str}))
    table = pd.concat(tables, ignore_index=True)
    print(f"{name}: {table['seconds'].sum():.0f} s", table["status"].value_counts(), flush=True)
    return stratum.Validation(table)


def report(result: stratum.Validation, name: str) -> None:
    tables = result.rates, result.calibration, result.differences
    print(result, *(table.round(4) for table in tables), sep="\n")
    result.save(RESULTS / name)


def globalfiler(data: Path) -> tuple[pd.DataFrame, pd.DataFrame, dict]:
    """The built-in calibration is fitted to this set's single-source profiles of other donors."""
    folder = data / "provedit" / "globalfiler"
    truth = pd.read_csv(folder / "25s" / "truth.csv")
    truth["template"] = truth["sample"].str.extract(r"-([\d.]+)GF")[0].astype(float)
    options = {
        "references": stratum.read_database(folder / "genotypes.xlsx"),
        "frequencies": stratum.read_frequencies(data / "frequencies" / "nist1036_all.csv"),
    }
    return stratum.read_profiles(folder / "25s" / "evaluation.csv.gz"), truth, options


def donor_template(row: pd.Series) -> float:
    """A contributor's picograms, by the ratio in the sample's name. For others, the mean."""
    donors, ratio = re.search(r"0003-([\d_]+)-([\d;]+)-|$", row["sample"]).groups()
    share = 1 / row["true_contributors"]
    if row["contributor"] and ratio:
        parts = dict(zip(donors.split("_"), map(float, ratio.split(";")), strict=False))
        share = parts.get(row["reference"], np.nan) / sum(parts.values())
    return 1000 * row["template"] * share


def provedit(data: Path) -> None:
    peaks, truth, options = globalfiler(data)
    truth["true_contributors"] = truth["contributors"]
    options |= {"calibration": "globalfiler", "max_contributors": 5}
    result = resumed("provedit-molecular", peaks, truth, 24, **options)
    report(result, "provedit")
    picograms = result.comparisons.apply(donor_template, axis=1).rename("pg")
    print(result.by(pd.cut(picograms, [0, 16, 32, 64, 128, np.inf], right=False)))
    print(result.by("true_contributors"), f"{picograms.isna().sum()} have no template", sep="\n")
    false = result.comparisons[~result.comparisons["contributor"]]
    print(false.nlargest(12, "log10_lr")[["sample", "reference", "log10_lr"]].to_string())
    print(false[false["log10_lr"] > 2]["reference"].value_counts())


def euroformix(data: Path) -> None:
    peaks, truth, options = globalfiler(data)
    drawn = truth[truth["contributors"] > 1].sample(40, random_state=0).sort_values("contributors")
    models = {"molecular": {"calibration": "globalfiler"}, "euroformix": EUROFORMIX}
    studies = [
        resumed(f"forty-{n}", peaks, drawn, 2, **options | model) for n, model in models.items()
    ]
    result = stratum.compare(studies)
    print(drawn["contributors"].value_counts(), result.by("contributors"), sep="\n")
    report(result, "forty")


def alone(data: Path) -> None:
    """Up to three people a mixture whose search LR is from 0.01 to 1e10, and the nearest below."""
    peaks, truth, shared = globalfiler(data)
    drawn = truth[truth["contributors"].between(2, 4)].sample(24, random_state=1)
    cases = [
        (peaks, *row, shared | {"calibration": "globalfiler"})
        for row in drawn[["sample", "contributors"]].to_numpy()
    ]
    rng, rows = np.random.default_rng(0), []
    for model in DEPTH_MODELS:
        peaks, people, frequencies, options = study(data, model)
        faint = [n for n in peaks["sample"].unique() if n[0] in "23" and "_0." in n]
        options |= {"references": people, "frequencies": frequencies}
        cases += [(peaks, name, int(name[0]), options) for name in rng.choice(faint, 5, False)]
    for peaks, sample, count, options in cases:
        runs = peaks[peaks["sample"] == sample]
        found = stratum.search(runs, contributors=count, **options)
        table = found.table
        within = table[table["log10_lr"].between(-2, 10)].sample(frac=1, random_state=0)[:3]
        for row in pd.concat([within, table[table["log10_lr"] < -2][:1]]).itertuples():
            one = stratum.lr(
                runs, poi=row.reference, contributors=count, method="integrate", **options
            )
            rows.append(
                (found.settings["model"], sample, row.reference, row.log10_lr, one.log10_lr)
            )
            print(*rows[-1], flush=True)
    table = pd.DataFrame(rows, columns=["model", "sample", "reference", "search", "alone"])
    table = table[table["alone"].between(-2, 10)]
    print(
        abs(table["search"] - table["alone"]).groupby(table["model"]).agg(["count", "mean", "max"])
    )


def transforms(data: Path) -> None:
    folder = data / "provedit" / "globalfiler"
    training = folder / "25s/calibration.csv.gz", folder / "genotypes.xlsx"
    gaussian = stratum.calibrate(*training, folder / "25s/calibration_donors.csv", model="gaussian")
    models = {"molecular": {"calibration": "globalfiler"}, "gaussian": {"calibration": gaussian}}
    models = {name: model | {"frequencies": "nist1036"} for name, model in models.items()}
    models["euroformix"] = EUROFORMIX | {"frequencies": "nist1036", "stutter": "both"}
    for name in DEPTH_MODELS[:2]:
        _, _, frequencies, options = study(data, name)
        models[name] = options | {"frequencies": frequencies}
    for name, options in models.items():
        drawn = stratum.simulate(
            contributors=2, samples=30, amplitude=(500, 4000), cv=0.25, **options
        )
        runs = drawn.profiles.groupby("sample")
        fits = [stratum.diagnose(run, contributors=2, **options) for _, run in runs]
        peaks = pd.concat([fit.peaks for fit in fits])
        distance, p_value = kolmogorov_smirnov(peaks["transform"])
        tails = (peaks["transform"] < 0.01).mean(), (peaks["transform"] > 0.99).mean()
        rejected = sum(fit.p_value < 0.05 for fit in fits)
        print(
            f"{name}: {len(peaks)} peaks, distance {distance:.3f} (p = {p_value:.2g}), "
            f"{tails[0]:.1%} below 0.01, {tails[1]:.1%} above 0.99, {rejected} samples at p < 0.05",
            flush=True,
        )


if __name__ == "__main__":
    stratum.enable_compile_cache()
    pd.set_option("display.width", 140, "display.max_columns", None, "display.max_rows", 200)
    for name in sys.argv[2:]:
        {f.__name__: f for f in (provedit, euroformix, alone, transforms)}[name](Path(sys.argv[1]))
