"""The capillary paper's model selection on PROVEDIt. DATA holds provedit/.

python benchmarks/selection.py DATA study [CANDIDATES [GROUP]]   all six sets; names with commas
python benchmarks/selection.py DATA scipy [SET]                  the same fits, one by one
python benchmarks/selection.py DATA dyes                         TP4 with the dyes pooled
"""

import re
import sys
import time
from pathlib import Path

import jax
import pandas as pd

import stratum
from stratum.selection.select import with_folds

SETS = {"globalfiler": ("5s", "15s", "25s"), "identifiler-plus": ("5s", "10s", "20s")}
SATURATION = {"globalfiler": 30_000, "identifiler-plus": 8_000}
RESULTS = Path(__file__).parent / "results"


def sample_sheet(names: pd.Series) -> pd.DataFrame:
    """PROVEDIt's names hold the template in ng, and the degradation index after a Q."""

    def found(pattern: str, name: str) -> float | None:
        match = re.search(pattern, name)
        return float(match[1]) or None if match else None

    rows = [(n, found(r"(\d*\.\d+|\d+)(?:GF|IP)", n), found(r"Q(\d*\.\d+|\d+)_", n)) for n in names]
    return pd.DataFrame(rows, columns=["sample", "template", "degradation_index"])


def records_of(data: Path, name: str, **options: bool) -> pd.DataFrame:
    folder, kit = data / "provedit" / name, name.partition("/")[0]
    donors = pd.read_csv(folder / "calibration_donors.csv")
    return stratum.peak_records(
        folder / "calibration.csv.gz",
        folder.parent / "genotypes.xlsx",
        donors,
        sheet=sample_sheet(donors["sample"]),
        saturation=SATURATION[kit],
        **options,
    )


def study(data: Path, candidates: str = "paper", group: str = "peak") -> None:
    start, sets = time.perf_counter(), {}
    for name in (f"{kit}/{injection}" for kit in SETS for injection in SETS[kit]):
        sets[name] = stratum.select(
            records_of(data, name), candidates=candidates.split(","), group=group
        )
        names = " ".join(candidate.name for candidate in sets[name].selected)
        print(f"{time.perf_counter() - start:.0f} s, {name}: {names}", flush=True)
    pooled = stratum.Selection.pooled(sets)
    pooled.save(RESULTS / f"selection-{candidates[:20]}-{group}")
    print(pooled, pooled.counts.pivot(index="set", columns="component").to_string(), sep="\n")
    print("For mixtures:", *(candidate.name for candidate in pooled.for_mixtures))
    seconds = f"{time.perf_counter() - start:.0f} s, {time.process_time():.0f} CPU-s"
    print(f"{len(pooled.fits)} fits in {seconds}")


def beside_scipy(data: Path, name: str = "identifiler-plus/10s") -> None:
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from scipy_fits import fit_by_scipy, fold_errors

    records, rows = records_of(data, name), {}
    stratum.select(records, candidates="paper")
    start = time.process_time()
    selection = stratum.select(records, candidates="paper")
    ours = time.process_time() - start
    for candidate in selection.candidates:
        start = time.process_time()
        with jax.enable_x64():
            theirs = fit_by_scipy(selection, with_folds(records, 10, "peak", 0), candidate)
        our_fits = selection.fits.loc[theirs.index]
        gain = our_fits["trained"] - theirs["trained"]
        rows[candidate] = {
            "scipy seconds": time.process_time() - start,
            "largest gap in a fold's error": (fold_errors(our_fits) - fold_errors(theirs))
            .abs()
            .max(),
            "fits": len(our_fits),
            "ours higher": int((gain > 1e-3).sum()),
            "ours lower": int((gain < -1e-3).sum()),
        }
    print(pd.DataFrame.from_dict(rows, orient="index").to_string())
    total = sum(row["scipy seconds"] for row in rows.values())
    print(f"CPU-s: ours {ours:.1f} warm, SciPy {total:.0f}")


def dyes(data: Path) -> None:
    for name in (f"{kit}/{SETS[kit][1]}" for kit in SETS):
        for pool in (False, True):
            selection = stratum.select(records_of(data, name, pool_dyes=pool), candidates="TP4")
            print(name, "pooled" if pool else "by dye", f"{selection.table['error'].item():.3f}")


if __name__ == "__main__":
    stratum.enable_compile_cache()
    {"study": study, "scipy": beside_scipy, "dyes": dyes}[sys.argv[2]](
        Path(sys.argv[1]), *sys.argv[3:]
    )
