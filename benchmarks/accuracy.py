"""How well stratum counts the contributors of the PROVEDIt evaluation profiles.

python benchmarks/accuracy.py DATA [RUN ...], where DATA holds provedit/ and frequencies/. A run is
kit/injection:variant, such as globalfiler/25s:molecular. Finished runs are kept in results/ and
not repeated, so the study can be stopped and started again.
"""

import json
import sys
import time
from pathlib import Path

import pandas as pd

import stratum

MAIN = ["globalfiler/25s", "identifiler-plus/10s"]
OTHERS = ["globalfiler/5s", "globalfiler/15s", "identifiler-plus/5s", "identifiler-plus/20s"]
OTHERS += ["powerplex16hs/10s"]
# Each variant's model, its number of calibration profiles, and where the exports are cut.
VARIANTS = {
    "molecular": ("molecular", None, 0),
    "gaussian": ("gaussian", None, 0),
    "100-profiles": ("molecular", 100, 0),
    "50-rfu": ("molecular", None, 50),
    "50-profiles-50-rfu": ("molecular", 50, 50),
}
RUNS = [f"{name}:{variant}" for variant in list(VARIANTS)[:3] for name in MAIN]
RUNS += [f"{MAIN[1]}:50-rfu", f"{MAIN[0]}:50-profiles-50-rfu"]
RUNS += [f"{name}:molecular" for name in OTHERS]
RESULTS = Path("results/accuracy")


def exported(path: Path, cut: int) -> pd.DataFrame:
    peaks = stratum.read_profiles(path)
    peaks.loc[peaks["height"] < cut, ["allele", "size", "height"]] = "", float("nan"), 0
    return peaks.drop_duplicates()


def count(data: Path, folder: Path, variant: str, out: Path) -> None:
    model, profiles, cut = VARIANTS[variant]
    donors = pd.read_csv(folder / "calibration_donors.csv")
    calibration = stratum.calibrate(
        exported(folder / "calibration.csv.gz", cut),
        folder.parent / "genotypes.xlsx",
        donors.sample(profiles, random_state=0) if profiles else donors,
        model=model,
        threshold=cut or None,
    )
    mixtures, start = exported(folder / "evaluation.csv.gz", cut), time.process_time()
    counts = stratum.noc(mixtures, calibration, data / "frequencies/nist1036_all.csv")
    seconds = (time.process_time() - start) / len(counts.table)
    out.with_suffix(".json").write_text(json.dumps({"cpu_seconds": seconds}))
    counts.save(out)


def report(folder: Path, out: Path, in_detail: bool) -> None:
    profiles = folder / "evaluation.csv.gz"
    score = stratum.score(out, folder / "truth.csv", profiles if in_detail else None)
    cells = [
        f"{name} {r.value:.3f} ({r.low:.3f}-{r.high:.3f})" for name, r in score.summary.iterrows()
    ]
    seconds = json.loads(out.with_suffix(".json").read_text())["cpu_seconds"]
    uncounted = (score.samples["noc"] == 0).sum()
    print(
        f"\n{out.stem}: {len(score.samples)} profiles, {uncounted} uncounted, {seconds:.2f} CPU-s"
    )
    print("; ".join(cells))
    if not in_detail:
        return
    # Choices were made on every other donor combination of each number. The rest were held out.
    truth = score.samples
    by_number = truth.groupby("contributors")["donors"]
    chosen = [donors for _, column in by_number for donors in sorted(set(column))[::2]]
    for name, half in truth.groupby(
        truth["donors"].isin(chosen).map({True: "development", False: "held out"})
    ):
        print(name, len(half), stratum.Score(half).summary["value"].round(3).to_dict())
    print(score.confusion, score.by_contributors.round(3), score.by_decay.round(3), sep="\n")
    report_allele_count(profiles, score)


def report_allele_count(profiles: Path, score: stratum.Score) -> None:
    """Maximum allele count, at whichever threshold suits it best on this very set."""
    scores = {}
    for threshold in (10, 20, 30, 50, 75, 100, 150, 200):
        counts = stratum.maximum_allele_count(profiles, threshold).clip(1, 5)
        scores[threshold] = score.samples.assign(correct=counts == score.samples["contributors"])
    threshold = max(scores, key=lambda threshold: scores[threshold]["correct"].mean())
    best = stratum.Score(scores[threshold])
    print(f"allele count at {threshold} RFU:", best.summary.loc["accuracy"].round(3).to_dict())
    print("by number", best.by_contributors["accuracy"].round(3).tolist())
    print("by decay", best.by_decay["accuracy"].round(3).tolist())


if __name__ == "__main__":
    stratum.enable_compile_cache()
    pd.set_option("display.width", 120, "display.max_columns", None)
    RESULTS.mkdir(parents=True, exist_ok=True)
    for run in sys.argv[2:] or RUNS:
        name, variant = run.split(":")
        folder = Path(sys.argv[1]) / "provedit" / name
        out = RESULTS / f"{name.replace('/', '-')}-{variant}.csv"
        if not out.exists():
            count(Path(sys.argv[1]), folder, variant, out)
        report(folder, out, in_detail=name in MAIN and variant in ("molecular", "gaussian"))
        sys.stdout.flush()
