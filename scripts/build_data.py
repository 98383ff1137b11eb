"""Compute the calibrations, kits and allele counts in stratum/data from the public data sets.

python scripts/build_data.py DATA, where DATA holds provedit/, frequencies/ and binning/.
"""

import sys
from collections import Counter
from pathlib import Path

import pandas as pd

import stratum
from stratum.genetics.calls import called
from stratum.genetics.kit import learn_kit
from stratum.genetics.names import AMELOGENIN, to_repeats
from stratum.io.built_in import DATA
from stratum.io.output import write_csv

CALIBRATIONS = {"globalfiler": ("25s", 30_000), "identifiler-plus": ("10s", 8_000)}
"""Each kit's injection time, and where its instrument saturates."""
KITS = {
    "globalfiler": "provedit/globalfiler/25s/calibration.csv.gz",
    "identifiler-plus": "provedit/identifiler-plus/10s/calibration.csv.gz",
    "powerplex16hs": "provedit/powerplex16hs/10s/calibration.csv.gz",
    "esx17": "binning/esx17_genemapper.txt",
}
SHEETS = {
    "nist1036": "all",
    "nist1036-african-american": "AfAm",
    "nist1036-asian": "Asian",
    "nist1036-caucasian": "Cauc",
    "nist1036-hispanic": "Hisp",
}


def build_calibrations(provedit: Path) -> None:
    for kit, (injection, saturation) in CALIBRATIONS.items():
        folder = provedit / kit / injection
        stratum.calibrate(
            folder / "calibration.csv.gz",
            provedit / kit / "genotypes.xlsx",
            folder / "calibration_donors.csv",
            saturation=saturation,
        ).save(DATA / "calibrations" / f"{kit}.json")


def build_kits(data: Path) -> None:
    """Every whole allele in the range that was called, on the line that the sizes follow."""
    for name, export in KITS.items():
        table = pd.read_csv(data / export, sep="\t" if export.endswith("txt") else ",", dtype=str)
        # Controls recur under one name.
        peaks = stratum.read_profiles(table.drop_duplicates([table.columns[0], "Marker"]))
        alleles = called(peaks).groupby("marker")["allele"].agg(set)
        rows = []
        for marker, line in learn_kit(peaks).items():
            repeats = [to_repeats(allele)[0] for allele in alleles[marker]]
            whole = [str(count) for count in range(min(repeats), max(repeats) + 1)]
            whole = ["X", "Y"] if marker == AMELOGENIN else whole
            sizes = line.sizes(whole).round(1)
            rows += [(marker, *pair, line.dye) for pair in zip(whole, sizes, strict=True)]
        table = pd.DataFrame(rows, columns=["Marker", "Allele", "Size", "Dye"])
        write_csv(table, DATA / "kits" / f"{name}.csv")


def build_counts(workbook: Path) -> None:
    sheets = pd.read_excel(workbook, sheet_name=None, header=None, dtype=object)
    for name, population in SHEETS.items():
        (sheet,) = (sheet for title, sheet in sheets.items() if f" {population}," in title)
        people = stratum.read_genotypes(sheet).values()
        counts = Counter((m, a) for person in people for m, pair in person.items() for a in pair)
        rows = sorted(counts.items(), key=lambda item: (item[0][0], float(item[0][1])))
        table = pd.DataFrame([(*key, n) for key, n in rows], columns=["Marker", "Allele", "Count"])
        write_csv(table, DATA / "frequencies" / f"{name}.csv")


if __name__ == "__main__":
    build_counts(Path(sys.argv[1]) / "frequencies" / "nist1036_genotypes.xlsx")
    build_kits(Path(sys.argv[1]))
    build_calibrations(Path(sys.argv[1]) / "provedit")
