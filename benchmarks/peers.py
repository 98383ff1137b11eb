"""Time likelihood ratios beside EuroForMix and MPSproto, in CPU seconds for Hp + Hd on one core.

    python benchmarks/peers.py SHARED [CASE ...]

SHARED holds data/mixtures/ and peers/reference-values.json. A peer is run if R has it, with
jsonlite and euroformix, whose readers serve both. Otherwise its time is the recorded one, from
another machine, and the ratio is an estimate. Finished cases are kept in results/peers.json.
"""

import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

CASES = [
    *("mps_real_GA_3Q", "mps_real_GA_4P_high", "efm_esx_K3", "efm_gf_K4_3unk_bw", "efm_esx_K4_bw"),
    *("mps_tut_GA_K2", "mps_real_GA_2P", "mps_real_NB_2P", "efm_esx_K2", "efm_lus_real_2P"),
    "efm_snp_K2_reps",
]
RESULTS = Path(__file__).parent / "results" / "peers.json"


def our_options(case: dict, folder: Path) -> dict:
    settings = case["settings"]
    # Unless told otherwise, the peers' floor is the table's smallest entry.
    table = pd.read_csv(folder / case["freq"], sep=None, engine="python", index_col=0)
    options = {
        "references": folder / case["refs"],
        "frequencies": folder / case["freq"],
        "poi": case["Hp"]["known"][-1],
        "known": case["Hd"]["known"],
        "contributors": case["Hp"]["K"],
        "samples": case["samples"],
        "theta": settings["theta"],
        "min_frequency": settings["min_freq"] or min(table[table > 0].min().min(), 0.1),
        "kit": settings["kit"] and folder / "kits" / f"{settings['kit']}.csv",
    }
    if case["peer"] == "MPSproto":
        model = {"GA": "gamma", "NB": "negative-binomial"}[settings["model"]]
        options |= {"model": model, "calibration": folder / case["calibration"]}
    else:
        stutter = ["none", "back", "both"][settings["bw_stutter"] + settings["fw_stutter"]]
        options |= {"model": "euroformix", "stutter": stutter, "threshold": settings["threshold"]}
    return {name: value for name, value in options.items() if value is not None}


def in_python(case: dict, folder: Path) -> dict:
    """Like the peers' times, these leave out reading the files."""
    import stratum
    from stratum.io.kits import read_kit

    options = our_options(case, folder)
    readers = {"references": stratum.read_database, "frequencies": stratum.read_frequencies}
    readers |= {"calibration": stratum.read_calibration, "kit": read_kit}
    options |= {name: read(options[name]) for name, read in readers.items() if name in options}
    peaks = stratum.read_profiles(folder / case["evidence"])
    peaks, seconds = peaks[peaks["sample"].isin(case["samples"])], []
    for _ in range(10):
        # Warm means compiled. Nothing that was planned for this sample is kept.
        for name, module in list(sys.modules.items()):
            if name.startswith(("stratum.engine", "stratum.genetics")):
                for function in vars(module).values():
                    getattr(function, "cache_clear", lambda: None)()
        start = time.process_time()
        result = stratum.lr(peaks, **options)
        seconds.append(time.process_time() - start)
    maxima = [result.hp.log_likelihood, result.hd.log_likelihood]
    return {"cold": seconds[0], "warm": sorted(seconds[1:])[4], "maxima": maxima}


def timed(command: list, **environment: str) -> tuple[float, str]:
    def used() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before, environment = used(), os.environ | environment
    done = subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return used() - before, done.stdout.strip().splitlines()[-1]


def measure(case: dict, shared: Path) -> dict:
    folder = shared / "data" / "mixtures"
    ours = json.loads(timed([sys.executable, __file__, shared, "--python", case["id"]])[1])
    command = [Path(sys.executable).with_name("stratum"), "lr", folder / case["evidence"]]
    for name, values in our_options(case, folder).items():
        for value in values if isinstance(values, list) else [values]:
            command += ["--" + name.replace("_", "-").replace("samples", "sample"), value]
    with tempfile.TemporaryDirectory() as scratch:
        command += ["--out", f"{scratch}/lr.json"]
        for name in ("command cold", "command warm"):
            ours[name] = timed(command, JAX_COMPILATION_CACHE_DIR=scratch)[0]

    has = f"library({case['peer']}); library(euroformix); library(jsonlite)"
    if (
        not shutil.which("Rscript")
        or subprocess.run(["Rscript", "-e", has], capture_output=True).returncode
    ):
        return ours | {"recorded peer": sum(case[h]["mle"]["time"]["cpu_s"] for h in ("Hp", "Hd"))}
    sides = {h: {k: v for k, v in case[h].items() if not isinstance(v, dict)} for h in ("Hp", "Hd")}
    brief = json.dumps(case | sides | {"stutter_edges": None})
    script = Path(__file__).with_suffix(".R")
    whole, line = timed(["Rscript", script, brief, folder], OMP_NUM_THREADS="1")
    peer = json.loads(line)
    return ours | {"peer": peer["seconds"], "peer command": whole, "peer maxima": peer["maxima"]}


def main(shared: Path, names: list[str]) -> None:
    cases = json.loads((shared / "peers" / "reference-values.json").read_text())["cases"]
    cases = {case["id"]: case for case in cases}
    if names[:1] == ["--python"]:
        print(json.dumps(in_python(cases[names[1]], shared / "data" / "mixtures")))
        return
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    RESULTS.parent.mkdir(exist_ok=True)
    for name in names or [name for name in CASES if name not in results]:
        results[name] = measure(cases[name], shared)
        RESULTS.write_text(json.dumps(results, indent=1))
    table = pd.DataFrame(results).T.infer_objects()
    peer = table.reindex(columns=["peer", "recorded peer"]).bfill(axis=1)["peer"]
    print(table.assign(ratio=peer / table["warm"]).round(2).to_string())


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
