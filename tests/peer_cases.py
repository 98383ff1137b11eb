"""The peers' reference cases as our evidence and propositions, and MPSproto's own stutter graph."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

import stratum
from stratum.cases.model_choice import choose_model
from stratum.genetics.names import allele_name, identity, marker_name
from stratum.genetics.sequences import blocks_of
from stratum.models.depth.graph import Edge

OURS = {"mu": "mean", "omega": "cv", "beta": "degradation_slope"}
OURS |= {"xi_bw": "back_stutter", "xi_fw": "forward_stutter"}
ONE_BLOCK = {"BW": -1, "DBW": -2, "TBW": -3, "FW": 1, "DFW": 2}


@cache
def reference(shared):
    return json.loads((shared / "peers" / "reference-values.json").read_text())


class Case:
    def __init__(self, shared, name):
        (self.stored,) = (case for case in reference(shared)["cases"] if case["id"] == name)
        self.folder, settings = shared / "data" / "mixtures", self.stored["settings"]
        peaks = stratum.read_profiles(self.path("evidence"))
        self.peaks = peaks[peaks["sample"].isin(self.stored["samples"])]
        self.people = stratum.read_genotypes(self.path("refs"))
        self.written = pd.read_csv(self.path("freq"), sep=None, engine="python", index_col=0)
        self.written.columns = self.written.columns.map(marker_name)
        floor = settings["min_freq"] or min(self.written[self.written > 0].min().min(), 0.1)
        self.frequencies = stratum.read_frequencies(self.path("freq"), floor)
        self.options = {"kit": settings["kit"] and self.folder / "kits" / f"{settings['kit']}.csv"}
        self.calibration = None
        if self.stored["peer"] == "MPSproto":
            self.calibration = stratum.read_calibration(self.path("calibration"))
            self.options["model"] = {"GA": "gamma", "NB": "negative-binomial"}[settings["model"]]
        else:
            self.options |= {
                "model": "euroformix",
                "degradation": settings["degradation"],
                "stutter": ["none", "back", "both"][
                    settings["bw_stutter"] + settings["fw_stutter"]
                ],
                "threshold": settings["threshold"],
                "drop_in": settings["dropin_prob"],
                "drop_in_rate": settings["dropin_lambda"],
            }

    def path(self, key):
        return self.folder / self.stored[key]

    def proposition(self, side):
        hypothesis = self.stored[side]
        known, typed = (
            {n: self.people[n] for n in hypothesis[k]} for k in ("known", "typed_noncontributors")
        )
        related = hypothesis.get("related")
        relative = related and stratum.Relative(related["kappa"], of=related["to"])
        theta = self.stored["settings"]["theta"]
        return stratum.Proposition(hypothesis["K"], known, theta, typed, relative)

    def evidence(self, **options):
        """With the peer's stutter graph and its rule for frequencies."""
        model = choose_model(self.calibration, **self.options | options)
        evidence = model.observe(self.peaks, self.frequencies, {})
        if self.calibration is None:
            return evidence
        readings = [signal.readings for signal in evidence.signals]
        edges = {
            reading.marker: self.edges(reading, model.markers[reading.marker].stutter)
            for reading in readings
        }
        table = replace(self.frequencies, markers={r.marker: self.shares(r) for r in readings})
        return model.observe(self.peaks, table, {}, edges)

    def shares(self, readings):
        """MPSproto rescales a marker only if asked to, and only if it has a new allele."""
        written = self.written[readings.marker].dropna()
        table = {identity(allele_name(str(allele))): share for allele, share in written.items()}
        seen = {a: table.get(identity(a), self.frequencies.minimum) for a in readings.alleles}
        new = [share for allele, share in seen.items() if identity(allele) not in table]
        total = written.sum() + sum(new) if new and self.stored["settings"]["normalize"] else 1
        return seen | {"999": total - sum(seen.values())}

    def parameters(self, evidence, stored, shares=None):
        used = {parameter.name for parameter in evidence.nuisance}
        values = {OURS[key]: value for key, value in stored.items() if OURS.get(key) in used}
        return evidence.parameters(shares or stored["mx"], **values)

    def edges(self, readings, stutter):
        """For each type and product, the tallest parent, and the first in the table on a tie."""
        listed = list(self.frequencies.markers[readings.marker])
        names = [allele.rpartition(":")[2] for allele in readings.alleles]
        rank = [listed.index(n) if n in listed else len(listed) + i for i, n in enumerate(names)]
        tallest_first = [names[i] for i in np.lexsort([rank, -readings.heights.sum(axis=1)])]
        relation = by_length if self.stored["settings"]["platform"] == "CE" else by_blocks
        edges = []
        for kind, coefficients in stutter.items():
            for product in names:
                for parent in tallest_first:
                    if lengths := relation(readings.marker, kind, parent, product):
                        logit = np.dot(coefficients, [1, *lengths][: len(coefficients)])
                        edges.append(Edge(parent, product, 1 / (1 + np.exp(-logit))))
                        break
        return edges


def by_blocks(marker, kind, parent, product):
    (motifs, counts), (others, changed) = (
        zip(*blocks_of(a), strict=True) for a in (parent, product)
    )
    if motifs != others:
        return None
    places = np.flatnonzero(np.subtract(changed, counts))
    changes, lengths = [changed[i] - counts[i] for i in places], [counts[i] for i in places]
    if kind in ("FWBW", "BWFW"):
        return changes == ([1, -1] if kind == "FWBW" else [-1, 1]) and lengths
    if changes != [ONE_BLOCK.get(kind[:-1])]:
        return None
    longest = lengths[0] == max(counts)
    return (
        longest if kind[-1] == "1" else not longest or counts.count(max(counts)) > 1
    ) and lengths


def by_length(marker, kind, parent, product):
    length = float(parent)
    step = ONE_BLOCK.get(kind[:-1], -0.8 if length.is_integer() else -0.2)
    if abs(length + step - float(product)) > 1e-6:
        return None
    if marker == "D2S441" and length >= 14:
        return [int(length - 3.5)]
    less = {"D1S1656": 4, "SE33": 7, "D21S11": 2}.get(marker, 0)
    return [int(length) - less * (not length.is_integer())]


def by_our_names(per_marker):
    return {marker_name(marker): value for marker, value in per_marker.items()}
