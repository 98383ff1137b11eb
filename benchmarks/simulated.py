"""Studies on profiles simulated from models that were calibrated on PROVEDIt.

python benchmarks/simulated.py DATA [amplitudes] [minor], where DATA holds provedit/.
"""

import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd

import stratum
from stratum.inference.counting import log_posterior, weigh_counts
from stratum.inference.mixture_prior import MixturePrior
from stratum.models.gaussian.calibration import PARAMETERS
from stratum.models.gaussian.filters import NO_FILTERS
from stratum.runtime.lockstep import finish


def true_amplitudes(simulation: stratum.Simulation) -> pd.DataFrame:
    truth = simulation.truth.set_index("sample")
    curve = pd.DataFrame(
        {"A": truth["amplitude"] * np.exp(-200 * truth["decay"]), "B": truth["decay"]}
    )
    return pd.concat(dict.fromkeys(simulation.profiles["dye"], curve), names=["dye"]).swaplevel()


def amplitudes(provedit: Path) -> None:
    """What it costs the Gaussian model to estimate its amplitudes from the peaks that it scores."""
    kit, table = provedit / "identifiler-plus", stratum.read_frequencies("nist1036")
    files = (
        kit / "10s/calibration.csv.gz",
        kit / "genotypes.xlsx",
        kit / "10s/calibration_donors.csv",
    )
    source = stratum.calibrate(*files, model="gaussian")
    singles = stratum.simulate(source, table, samples=1400, amplitude=(20, 4000))
    mixtures = stratum.simulate(
        source, table, contributors=[1, 2, 3, 4], samples=75, amplitude=(100, 3000), seed=1
    )
    propositions, curves = [stratum.Proposition(n) for n in range(1, 5)], true_amplitudes(mixtures)
    for known in (True, False):
        fitted = stratum.calibrate(
            singles.profiles,
            singles.genotypes,
            singles.donors,
            model="gaussian",
            filters=NO_FILTERS,
            amplitudes=true_amplitudes(singles) if known else None,
        )
        ratios = fitted.parameters[PARAMETERS] / source.parameters[PARAMETERS]
        print(f"\n{'true' if known else 'estimated'} amplitudes: median of fitted / true")
        print(ratios.groupby("component").median().round(3).to_string())
        posteriors = {}
        for sample, peaks in mixtures.profiles.groupby("sample"):
            with jax.enable_x64():
                evidence = fitted.model.observe(
                    peaks, table, amplitudes=curves.loc[sample] if known else None
                )
                integrals = finish(
                    weigh_counts(evidence, propositions, np.zeros(4), MixturePrior(), 0.1, 0)
                )
            posteriors[sample] = np.exp(log_posterior(integrals, np.zeros(4)))
        counts = pd.DataFrame(posteriors, [f"p_{n}" for n in range(1, 5)]).T.rename_axis("sample")
        print(stratum.score(counts, mixtures.truth))


def minor(provedit: Path) -> None:
    """Fifty 1:50 GlobalFiler mixtures with 30 pg of the minor contributor."""
    # The names of the untreated single-source profiles tell how many RFU a picogram gives.
    peaks = stratum.read_profiles(provedit / "globalfiler/25s/calibration.csv.gz")
    peaks = peaks[~peaks["marker"].isin(["YINDEL", "DYS391"]) & (peaks["allele"] != "OL")]
    totals = peaks.groupby(["sample", "marker"])["height"].sum().groupby("sample").median()
    picograms = 1000 * totals.index.str.extract(r"d\da-([\d.]+)GF")[0].astype(float).to_numpy()
    per_picogram = (totals / picograms)[picograms > 100].median()
    mixtures = stratum.simulate(
        "globalfiler",
        "nist1036",
        samples=50,
        proportions=[1, 50],
        amplitude=51 * 30 * per_picogram,
        decay=0,
    )
    counts = stratum.noc(mixtures.profiles, "globalfiler", "nist1036").table
    print(
        f"\n1:50 at {per_picogram:.1f} RFU a marker per pg:",
        counts["noc"].astype(str).fillna("none").value_counts().to_dict(),
    )


if __name__ == "__main__":
    stratum.enable_compile_cache()
    for study in sys.argv[2:] or ["amplitudes", "minor"]:
        {"amplitudes": amplitudes, "minor": minor}[study](Path(sys.argv[1]) / "provedit")
