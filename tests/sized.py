"""Simulated fragment sizes, real ones with their truth, and how well two sets of calls agree."""

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

import stratum


def disagreements(calls, truth):
    """Under the best one-to-one matching of each marker's bins."""
    wrong = pd.Series(False, calls.index)
    for _, rows in calls.assign(truth=np.asarray(truth)).groupby("marker"):
        table = pd.crosstab(rows["allele"], rows["truth"])
        ours, theirs = linear_sum_assignment(table, maximize=True)
        matched = dict(zip(table.index[ours], table.columns[theirs], strict=True))
        wrong[rows.index] = rows["allele"].map(matched) != rows["truth"]
    return wrong


def simulated(
    lengths=range(150, 180, 2),
    people=150,
    spacing=1.0,
    bend=0.0,
    sd=0.1,
    shifts=(0.0,),
    seed=0,
    ploidy=2,
    shares=None,
    marker="M",
):
    """A long table with the true `bases` of each size. People are dealt out among the runs."""
    rng, lengths = np.random.default_rng(seed), np.array(lengths)
    shares = rng.dirichlet(np.full(len(lengths), 1.5)) if shares is None else shares
    bases = rng.choice(lengths, people * ploidy, p=shares)
    person = np.arange(len(bases)) // ploidy
    run, beyond = person % len(shifts), bases - 165
    size = 165.2 + spacing * beyond + bend * beyond**2 + np.array(shifts)[run]
    columns = {"sample": [f"s{seed}-{n}" for n in person], "marker": marker}
    columns |= {"size": (size + rng.normal(0, sd, len(size))).round(2)}
    return pd.DataFrame(columns | {"run": [f"plate{n}" for n in run], "bases": bases})


def corvina(data, **options):
    result = stratum.bin(data / "binning/corvina_sizes.csv", repeat=2, **options)
    curated = pd.read_csv(data / "binning/corvina_curated.csv")["curated"]
    return result, disagreements(result.calls, curated)


def allelic_peaks(data, injection):
    """Those above 500 RFU that the ladder calls as an allele of one of their sample's donors."""
    folder = data / "provedit/globalfiler"
    people, files = stratum.read_genotypes(folder / "genotypes.xlsx"), folder / injection
    donors = pd.read_csv(files / "truth.csv", index_col="sample", dtype=str)["donors"].to_dict()
    donors |= pd.read_csv(files / "calibration_donors.csv", index_col="sample", dtype=str)[
        "donor"
    ].to_dict()
    peaks = stratum.read_profiles([files / "calibration.csv.gz", files / "evaluation.csv.gz"])
    peaks = peaks[peaks["height"] > 500]
    allelic = [
        any(allele in people[donor].get(marker, ()) for donor in donors[sample].split())
        for sample, marker, allele in peaks[["sample", "marker", "allele"]].to_numpy()
    ]
    return peaks[allelic].reset_index(drop=True)


def sperm_whales(data, sample_column, **options):
    """The result, and whether each animal that was typed on the 3100 and earlier got the same
    alleles in the first run of each kind. `ID` names a typing, and `LABID` an animal."""
    table = pd.read_csv(data / "binning/sperm_whale_sw13.txt", sep="\t").query("LABID < 99999")
    table = table.assign(animal=table["LABID"], typing=table.index)
    result = stratum.bin(table, repeat=2, sample_column=sample_column, **options)
    calls = result.calls.assign(new=result.calls["instrument_type"] != "").dropna(subset="size")
    typings = calls.groupby(["animal", "new", "typing"], sort=False)["allele"].agg(frozenset)
    both = typings.groupby(["animal", "new"]).first().unstack().dropna()
    return result, both[True] == both[False]
