"""Every command and its Python twin, cold and warm, on a small and a ten-times-larger input.

python benchmarks/commands.py DATA [--beside=CLONE] [COMMAND ...]

DATA holds provedit/. The inputs come from its GlobalFiler 15 s set. The machine must be idle.
Beside a clone of another version, each row ends with that one's two warm times.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from binning import workload

import stratum
from stratum.genetics.database import Database
from stratum.io.genotypes import genotype_table

LAB = {"calibration": "molecular.json", "frequencies": "nist1036"}
TWIN = """
import json, sys, time, stratum
name, first, options = json.loads(sys.argv[1])
function = getattr(stratum, name.replace("-", "_"))
for state in "cold", "warm":
    start = time.perf_counter()
    function(*first, **options | ({"out": state} if name == "run" else {}))
    print(time.perf_counter() - start)
"""


def prepare(data: Path) -> None:
    """Write the inputs into the working folder, each as `1` and `10`."""
    folder, rng = data / "provedit/globalfiler/15s", np.random.default_rng(0)
    people = stratum.read_genotypes(folder.parent / "genotypes.xlsx")
    genotype_table(people).to_csv("people.csv", index=False)
    singles, mixed = (
        pd.read_csv(folder / f"{name}.csv.gz", dtype=str) for name in ("calibration", "evaluation")
    )
    truth = pd.read_csv(folder / "truth.csv").sample(frac=1, random_state=0)
    truth.to_csv("truth.csv", index=False)
    pd.read_csv(folder / "calibration_donors.csv").to_csv("donors.csv", index=False)
    for model in "molecular", "gaussian":
        stratum.calibrate(singles, people, "donors.csv", model=model).save(f"{model}.json")

    def save(table: pd.DataFrame, samples, name: str) -> None:
        table[table.iloc[:, 0].isin(samples)].to_csv(name, index=False)

    case = truth.query("contributors == 2").iloc[0]
    save(mixed, [case["sample"]], "case.csv")
    genotype_table({"suspect": people[case["donors"].split()[0]]}).to_csv(
        "suspect.csv", index=False
    )
    names, table = (
        rng.permutation(singles.iloc[:, 0].unique()),
        stratum.read_frequencies("nist1036"),
    )
    for size in 1, 10:
        save(singles, names[: 135 * size], f"singles{size}.csv")
        save(mixed, truth["sample"][: 2 * size], f"mixed{size}.csv")
        workload(208, 64 * size).to_csv(f"sizes{size}.csv", index=False)
        genotype_table(Database.simulated(table, 10_000 * size, rng).people()).to_csv(
            f"database{size}.csv", index=False
        )
        counted = truth[: 45 * size]
        counted.to_csv(f"truth{size}.csv", index=False)
        shares = pd.DataFrame(
            rng.dirichlet(np.ones(5), len(counted)), counted["sample"], range(1, 6)
        )
        shares.add_prefix("p_").to_csv(f"counts{size}.csv")
        lines = [
            f'analysis = "noc"\nprofiles = "mixed{size}.csv"',
            *(f'{k} = "{v}"' for k, v in LAB.items()),
        ]
        Path(f"run{size}.toml").write_text("\n".join(lines))
    study = stratum.validate("mixed1.csv", people, truth="truth.csv", **LAB).comparisons
    for size in 1, 10:
        copies = pd.concat(study.assign(sample=study["sample"] + str(n)) for n in range(20 * size))
        for model in "ab":
            stratum.Validation(copies.assign(model=model)).save(f"study{size}{model}")


def work(size: int) -> list[tuple[str, str, list, dict]]:
    """The command, its input in words, its files, and its options."""
    training, people = {"genotypes": "people.csv", "donors": "donors.csv"}, 2 + (size > 1)
    singles, mixed = [f"singles{size}.csv"], [f"mixed{size}.csv"]
    case = {"references": "suspect.csv", "poi": "suspect", "contributors": people}
    efm = {"model": "euroformix", "kit": "globalfiler", "threshold": 50, "frequencies": "nist1036"}
    one = LAB | {"contributors": people}
    return [
        ("read", f"{135 * size:,} profiles", singles, {}),
        ("bin", f"208 markers of {64 * size} people", [f"sizes{size}.csv"], {}),
        ("calibrate", f"{135 * size:,} profiles", singles, training),
        ("select", f"{135 * size:,} profiles, all candidates", singles, training),
        (
            "readings",
            f"{135 * size:,} profiles",
            ["gaussian.json"],
            training | {"profiles": singles[0]},
        ),
        ("noc", f"{2 * size} profiles", mixed, LAB),
        ("lr", f"{people} people, `molecular`", ["case.csv"], LAB | case),
        ("lr", f"{people} people, `euroformix`", ["case.csv"], efm | case),
        ("deconvolve", f"{people} people", ["case.csv"], one),
        ("diagnose", f"{people} people", ["case.csv"], one),
        (
            "search",
            f"{10_000 * size:,} references",
            ["case.csv"],
            LAB | {"contributors": 2, "references": f"database{size}.csv"},
        ),
        (
            "non-contributors",
            f"{100_000 * size:,} people",
            ["case.csv"],
            LAB | {"contributors": 2, "people": 100_000 * size},
        ),
        (
            "validate",
            f"{2 * size} profiles, 50 people",
            mixed,
            LAB | {"references": "people.csv", "truth": "truth.csv"},
        ),
        ("compare", f"twice {2000 * size:,} LRs", [[f"study{size}a", f"study{size}b"]], {}),
        ("score", f"{45 * size} counts", [f"counts{size}.csv"], {"truth": f"truth{size}.csv"}),
        (
            "simulate",
            f"{100 * size:,} profiles",
            [],
            LAB | {"contributors": 3, "samples": 100 * size},
        ),
        ("run", f"a count of {2 * size} profiles", [f"run{size}.toml"], {}),
        *([("demo", "", [], {})] if size == 1 else []),
    ]


def measure(name: str, files: list, options: dict, clone: dict) -> list[str]:
    words = [Path(sys.executable).with_name("stratum"), name, *np.ravel(files)]
    words += [str(word) for key, value in options.items() for word in (f"--{key}", value)]
    seconds, peak = [], 0
    with tempfile.TemporaryDirectory(dir=".") as scratch:
        environment = os.environ | clone | {"JAX_COMPILATION_CACHE_DIR": f"{scratch}/cache"}
        for state in "cold", "warm":
            out = [] if name in ("read", "score") else ["--out", f"{scratch}/{state}"]
            start = time.perf_counter()
            child = subprocess.Popen(
                [*words, *out],
                env=environment,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            _, status, usage = os.wait4(child.pid, 0)
            assert status == 0, words
            seconds.append(time.perf_counter() - start)
            peak = max(peak, usage.ru_maxrss)
    environment.pop("JAX_COMPILATION_CACHE_DIR")
    twin = [sys.executable, "-c", TWIN, json.dumps([name, files, options])]
    seconds += map(
        float, subprocess.check_output(twin, env=environment, stderr=subprocess.DEVNULL).split()
    )
    if name == "run":
        for state in "cold", "warm":
            Path(state).rename(tempfile.mkdtemp(dir="."))
    times = [f"{taken:.1f}" if taken > 0.95 else f"{taken:.2f}" for taken in seconds]
    return [*times, f"{peak / 1e6:.1f}"]


if __name__ == "__main__":
    data, beside = Path(sys.argv[1]).resolve(), "--beside="
    commands = [word for word in sys.argv[2:] if not word.startswith(beside)]
    clones = [Path(word[len(beside) :]).resolve() for word in sys.argv[2:] if word not in commands]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        # In a process of its own, as a child's peak memory starts from its parent's.
        if not os.fork():
            prepare(data)
            os._exit(0)
        assert os.wait()[1] == 0
        print(
            "| Command | Input | Cold | Warm | Python, cold | Python, warm | GB |",
            "|---" * 7 + "|",
            sep="\n",
        )
        rows = [*enumerate(work(1)), *enumerate(work(10))]
        for _, (name, label, files, options) in sorted(rows, key=lambda row: row[0]):
            if name in commands or not commands:
                cells = measure(name, files, options, {})
                for clone in clones:
                    cells += measure(name, files, options, {"PYTHONPATH": str(clone)})[1:4:2]
                print("|", " | ".join([f"`{name}`", label, *cells]), "|", flush=True)
