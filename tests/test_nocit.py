"""Our Gaussian calibration beside NOCIt's, on the same real profiles."""

import json

import numpy as np
import pytest

import stratum
from stratum.genetics.names import marker_name
from stratum.models.gaussian import calibration

NAMES = {"RSTUTTER": "reverse_stutter", "FSTUTTER": "forward_stutter"}


@pytest.fixture(scope="module")
def fits(shared):
    """Our parameters, the records behind them, and NOCIt's parameters."""
    folder = shared / "data/provedit/identifiler-plus"
    files = "10s/calibration.csv.gz", "genotypes.xlsx", "10s/calibration_donors.csv"
    records, sort_records, grids_of = {}, calibration.sort_records, calibration.fit_components

    def as_nocit(grids, amplitudes, protocol):
        """NOCIt leaves out an empty marker unless its dye has peaks on both sides of it."""
        grids, kit = list(grids), protocol.kit
        filled = {grid.marker: grid.heights.any(axis=1) for grid in grids}
        for grid in grids:
            marker = kit[grid.marker]
            dye = [m for m in filled if kit[m].dye == marker.dye]
            below = np.any([filled[m] for m in dye if kit[m].centre <= marker.centre], axis=0)
            above = np.any([filled[m] for m in dye if kit[m].centre >= marker.centre], axis=0)
            kept = below & above & (np.sum([filled[m] for m in dye], axis=0) >= 2)
            yield grid._replace(
                **{f: getattr(grid, f)[kept] for f in ("samples", "heights", "copies")}
            )

    def remembered(grid, *rest):
        records[grid.marker] = sort_records(grid, *rest)
        return records[grid.marker]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(calibration, "sort_records", remembered)
        patch.setattr(
            "stratum.models.gaussian.model.fit_components",
            lambda grids, *rest: grids_of(as_nocit(grids, *rest), *rest),
        )
        ours = stratum.calibrate(*(folder / name for name in files), model="gaussian").parameters
    theirs = json.loads((shared / "peers/nocit-calibration.json").read_text())["loci"]
    return ours, records, {marker_name(marker): fields for marker, fields in theirs.items()}


def agree(ours, names, theirs):
    values, errors = (ours[[n + end for n in names]].to_numpy(float) for end in ("", "_se"))
    return (abs(values - theirs) <= np.maximum(0.1 * abs(theirs), errors)).all()


def test_stutter_heights_and_noise_rates_agree(fits):
    ours, _, theirs = fits
    for marker, peer in theirs.items():
        assert agree(ours.loc[marker, "noise"], ["drop_out"], np.array(peer["NOISE_DO"]["params"]))
        for key, component in NAMES.items() if marker != "AMEL" else ():
            fit = ours.loc[marker, component]
            assert (fit.peaks, fit.records) == (peer[key]["n"], peer[key + "_DO"]["n"])
            assert agree(fit, calibration.PARAMETERS[:4], np.array(peer[key]["params"])), marker


def test_stutter_drop_out_agrees_wherever_nocit_reached_the_maximum(fits):
    ours, records, theirs = fits
    short = []
    for marker, peer in theirs.items():
        for key, component in NAMES.items() if marker != "AMEL" else ():
            fit, curve = ours.loc[marker, component], np.abs(peer[key + "_DO"]["params"])
            if not agree(fit, calibration.PARAMETERS[4:], curve):
                parents, heights, _ = records[marker][component]
                curves = np.array([curve, [fit.drop_out, fit.drop_out_decay]])
                absent = curves[:, :1] * np.exp(-curves[:, 1:] * parents)
                nocit, stratum_ = np.log(np.where(heights == 0, absent, 1 - absent)).sum(axis=1)
                assert stratum_ > nocit + 0.5, marker
                short.append(marker)
    assert sorted(short) == ["CSF1PO", "D3S1358", "TH01", "VWA"]
