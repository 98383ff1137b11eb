"""How a batch scales with cores and with samples. DATA holds provedit/. It needs Linux.

python benchmarks/scaling.py DATA [cores] [memory]
"""

import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import psutil

import stratum


def timed_batch(data: Path, scheduler: str) -> None:
    """Every seventh GlobalFiler profile at n = 1..5, once everything is compiled."""
    peaks = stratum.read_profiles(data / "provedit/globalfiler/15s/evaluation.csv.gz")
    names, options = peaks["sample"].unique(), {"progress": False}
    if scheduler == "dask":
        from distributed import Client

        client = Client(threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
        client.run(stratum.enable_compile_cache)
        options["scheduler"] = client
    stratum.noc(peaks, "globalfiler", "nist1036", samples=names[3::40], **options)
    start = time.perf_counter()
    stratum.noc(peaks, "globalfiler", "nist1036", samples=names[::7], **options)
    seconds = time.perf_counter() - start
    print(f"{len(os.sched_getaffinity(0))} cores, {scheduler}: {seconds:.1f} s", flush=True)


def cores(data: Path) -> None:
    first, second, *_ = sorted(os.sched_getaffinity(0))
    for allowed, scheduler in [
        (f"{first}", "threads"),
        *((f"{first},{second}", kind) for kind in ("threads", "dask")),
    ]:
        subprocess.run(
            ["taskset", "-c", allowed, sys.executable, __file__, data, "--one", scheduler],
            check=True,
        )


def memory(_: Path) -> None:
    """Resident memory as 5,000 simulated profiles are counted, at n = 1..2."""
    lab = "identifiler-plus", "nist1036"
    peaks = stratum.simulate(*lab, contributors=[1, 2], samples=2500, progress=False).profiles
    order = peaks["sample"].str[::-1].argsort(kind="stable")
    with tempfile.TemporaryDirectory() as scratch:
        saved = Path(scratch) / "saved"
        options = {"max_contributors": 2, "checkpoint": saved, "progress": False, "precision": 0.15}
        batch = threading.Thread(target=stratum.noc, args=(peaks.iloc[order], *lab), kwargs=options)
        batch.start()
        for wanted in 250, 1000, 2000, 3000, 4000, 4950:
            while batch.is_alive() and not (
                saved.exists() and saved.read_bytes().count(b"\n") > wanted
            ):
                time.sleep(0.5)
            print(
                f"{wanted} samples: {psutil.Process().memory_info().rss / 1e6:.0f} MB", flush=True
            )
        batch.join()


if __name__ == "__main__":
    stratum.enable_compile_cache()
    if "--one" in sys.argv:
        timed_batch(Path(sys.argv[1]), sys.argv[-1])
    else:
        for name in sys.argv[2:] or ("cores", "memory"):
            {"cores": cores, "memory": memory}[name](Path(sys.argv[1]))
