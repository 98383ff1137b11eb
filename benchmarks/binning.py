"""Binning: agreement on real sizes, and time. DATA holds binning/ and provedit/.

python benchmarks/binning.py DATA [agreement] [speed]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import stratum

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import sized

METHODS = ("least-squares", "probabilistic")


def agreement(data: Path) -> None:
    for options in [{"method": METHODS[0]}, {"run": False}, {}, {"off_lattice": "all"}]:
        result, wrong = sized.corvina(data, **options)
        flagged = result.calls["flag"] != ""
        print(
            f"corvina {options}: {1 - wrong.mean():.4f}, {wrong.sum()} differ, of which "
            f"{flagged[wrong].sum()} are flagged; {flagged.sum()} flags in all"
        )
    for injection in ("5s", "15s", "25s"):
        peaks = sized.allelic_peaks(data, injection)
        partial = peaks["allele"].str.contains(".", regex=False)
        for method in METHODS:
            calls = stratum.bin(peaks[["sample", "marker", "size"]], method=method).calls
            wrong = sized.disagreements(calls, peaks["allele"])
            print(
                f"GlobalFiler {injection}, {method}: {wrong.sum()} of {len(wrong)} differ, "
                f"{wrong[partial].sum()} of {partial.sum()} microvariants"
            )
    for column, options in [
        ("ID", {"method": METHODS[0]}),
        ("ID", {"run": False}),
        ("ID", {"run": "run_date"}),
        ("LABID", {"run": "run_date"}),
    ]:
        result, same = sized.sperm_whales(data, column, **options)
        s_w = result.quality.filter(like="s_w").iloc[0].round(3).to_dict()
        print(f"sperm whales by {column}, {options}: {s_w}, {same.sum()} of {len(same)} the same")


def workload(markers: int, people: int) -> pd.DataFrame:
    """The paper's mix of repeats, on plates of 96, as a GeneMapper table."""
    rng, tables = np.random.default_rng(0), []
    for marker in range(markers):
        repeat, start = rng.choice([2, 3, 4], p=np.array([121, 8, 79]) / 208), rng.integers(90, 300)
        table = sized.simulated(
            range(start, start + repeat * rng.integers(6, 20), repeat),
            people,
            spacing=rng.normal(1, 0.02),
            sd=rng.uniform(0.08, 0.25),
            shifts=rng.normal(0, 0.15, -(-people // 96)),
            seed=marker,
            marker=f"D{marker}",
        )
        pairs = {"Size 1": table["size"][::2].to_numpy(), "Size 2": table["size"][1::2].to_numpy()}
        tables.append(table[::2][["marker", "run"]].assign(sample=range(people), **pairs))
    return pd.concat(tables)


def speed(_: Path) -> None:
    for markers, people in [(208, 642), (2080, 642), (208, 6420)]:
        with tempfile.TemporaryDirectory() as scratch:
            workload(markers, people).to_csv(path := Path(scratch) / "sizes.csv", index=False)
            for method in METHODS:
                command = [
                    Path(sys.executable).with_name("stratum"),
                    "bin",
                    path,
                    "--method",
                    method,
                ]
                quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
                start = time.perf_counter()
                child = subprocess.Popen([*command, "--out", path.with_stem("calls")], **quiet)
                _, status, usage = os.wait4(child.pid, 0)
                assert status == 0
                middle = time.perf_counter()
                stratum.bin(path, method=method, progress=False)
                python = time.perf_counter() - middle
                print(
                    f"{markers} x {people}, {method}: command {middle - start:.1f} s "
                    f"and {usage.ru_maxrss / 1e6:.2f} GB, Python {python:.1f} s",
                    flush=True,
                )


if __name__ == "__main__":
    for name in sys.argv[2:] or ("agreement", "speed"):
        {"agreement": agreement, "speed": speed}[name](Path(sys.argv[1]))
