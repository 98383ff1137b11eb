"""A device beside the CPU, in values and in time, on simulated profiles.

python benchmarks/devices.py [DEVICE] [SAMPLES]

The device is gpu unless given, and 450 GlobalFiler profiles are counted.
It exits with 1 if the values differ.
"""

import sys
import time

import numpy as np

import stratum
from stratum.runtime.devices import current_device, on_device

TOLERANCE = 1e-4
"""In a log-likelihood. A maximum is found no more closely."""


def compare(device: str, samples: int) -> bool:
    with on_device(device):
        print(f"{device} is {current_device().device_kind}")
    lab = {"calibration": "globalfiler", "frequencies": "nist1036"}
    batch = stratum.simulate(**lab, contributors=[1, 2, 3, 4, 5], samples=max(samples // 5, 1))
    efm = {
        "model": "euroformix",
        "kit": "globalfiler",
        "stutter": "back",
        "frequencies": "nist1036",
    }
    case = stratum.simulate(**efm, proportions=[1, 2, 3, 4, 5], amplitude=8000)

    def count(on: str) -> np.ndarray:
        table = stratum.noc(batch.profiles, **lab, device=on, progress=False).table
        return table.filter(like="log_evidence").to_numpy()

    def weigh(on: str) -> np.ndarray:
        result = stratum.lr(
            case.profiles, case.genotypes, poi="person3", contributors=5, device=on, **efm
        )
        return np.array([result.hp.log_likelihood, result.hd.log_likelihood])

    agree = True
    for label, work in {
        f"count {len(batch.truth)} profiles": count,
        "five-unknown LR": weigh,
    }.items():
        values = []
        for on in "cpu", device:
            for state in "first", "second":
                start = time.perf_counter()
                found = work(on)
                print(
                    f"{label}, {on}, {state} call: {time.perf_counter() - start:.1f} s", flush=True
                )
            values.append(found)
        agree &= np.allclose(*values, rtol=0, atol=TOLERANCE, equal_nan=True)
        print(f"{label}: the largest difference is {np.nanmax(abs(values[0] - values[1])):.1e}")
    return agree


if __name__ == "__main__":
    device, samples = [*sys.argv[1:], *["gpu", "450"][len(sys.argv) - 1 :]]
    try:
        sys.exit(not compare(device, int(samples)))
    except stratum.InputError as error:
        sys.exit(f"Error: {error}")
