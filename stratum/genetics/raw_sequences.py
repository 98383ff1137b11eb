"""Names for the sequences of one file, whatever their strand, flanks and notation."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from stratum.errors import InputError
from stratum.genetics.brackets import named, tandem_blocks
from stratum.genetics.loci import LOCI
from stratum.genetics.names import OFF_LADDER, bases_in, is_snp, length_of
from stratum.genetics.ranges import Placed, Sequenced, cut, place, with_flanks
from stratum.genetics.sequences import STRNAMING, bases_of, is_raw, spelt, strnaming_blocks

_VARIANT = re.compile(r"([+-])(\d+)(\.1)?([ACGT]+|-)>([ACGT]+|-)")
_Key = tuple[str, str]
"""A marker and an allele."""


class Naming(NamedTuple):
    names: dict[_Key, str]
    """As in `9.3:[AATG]6 ATG [AATG]3`, for those alleles that needed one."""
    notes: list[tuple[str, str]]


def needs_a_name(allele: str) -> bool:
    return is_raw(allele) or bool(STRNAMING.fullmatch(allele))


def name_sequences(weights: Mapping[_Key, float], file: str = "the table") -> Naming:
    """Name the raw sequences and STRNaming names among these. Errors should weigh little."""
    result = Naming({}, [])
    for is_kind in (is_raw, STRNAMING.fullmatch):
        alleles: dict[str, list[str]] = {}
        for marker, allele in weights:
            if is_kind(allele) and not is_snp(marker):
                alleles.setdefault(marker, []).append(allele)
        sequences = {m: [_sequenced(a, weights[m, a]) for a in raw] for m, raw in alleles.items()}
        try:
            found = place(sequences, from_report=is_kind is is_raw)
        except InputError as error:
            raise InputError(f"{file}, {error}") from None
        for marker, raw in alleles.items():
            if marker in found:
                names = [_by_rule(marker, *pair) for pair in zip(raw, found[marker], strict=True)]
                notes = _notes(found[marker], sequences[marker], names)
            else:
                names = list(map(_by_repeats, raw, sequences[marker]))
                whole = "the sequences are not this locus's, so are named whole"
                notes = [whole] if marker in LOCI else []
            result.names.update(zip(((marker, allele) for allele in raw), names, strict=True))
            result.notes.extend((marker, note) for note in notes)
    return result


def _sequenced(allele: str, weight: float) -> Sequenced:
    if match := STRNAMING.fullmatch(allele):
        bases = "".join(motif * count for motif, count in strnaming_blocks(match["repeats"]))
        # A gap in a flank is in the length, and not in these bases.
        variants = _VARIANT.findall(match["variants"])
        gaps = any(len(old.strip("-")) != len(new.strip("-")) for *_, old, new in variants)
        return Sequenced(bases, None if gaps else match["length"], weight + 1e-9, bare=True)
    return Sequenced(bases_of(allele), length_of(allele), weight + 1e-9)


def _by_repeats(allele: str, sequence: Sequenced) -> str:
    match = STRNAMING.fullmatch(allele)
    blocks = strnaming_blocks(match["repeats"]) if match else tandem_blocks(sequence.bases)
    return ":".join(filter(None, [match["length"] if match else sequence.length, spelt(blocks)]))


def _by_rule(marker: str, allele: str, placed: Placed) -> str:
    match = STRNAMING.fullmatch(allele)
    bases = _with_variants(marker, placed, match) if match else cut(LOCI[marker], placed)
    names = named(marker, bases)
    return f"{names.length}:{names.bracket}" if names else OFF_LADDER


def _with_variants(marker: str, placed: Placed, name: re.Match[str]) -> str:
    """The locus's range, with the variants that a STRNaming name lists outside its repeats."""
    locus = LOCI[marker]
    left, right = with_flanks(locus, placed)
    flanks, gapped = {"-": list(left[::-1]), "+": list(right)}, "-"
    for side, text, between, old, new in _VARIANT.findall(name["variants"]):
        old, new, at, flank = old.strip("-"), new.strip("-"), int(text) - 1, flanks[side]
        gapped = side if len(old) != len(new) else gapped
        if 0 <= at < -placed.ends[side == "+"]:
            places = range(at, at + len(old)) if side == "+" else range(at, at - len(old), -1)
            if between:
                new = flank[at] + new if side == "+" else new + flank[at]
            for gone in (gone for gone in places if 0 <= gone < len(flank)):
                flank[gone] = ""
            flank[at] = new
    changed = "".join(flanks["-"][::-1]), "".join(flanks["+"])
    # A gap further out moves that end of the range, as it does in a raw sequence.
    lacking = bases_in(marker, name["length"]) + locus.uncounted - len(cut(locus, placed, changed))
    filler = "N" * max(lacking, 0)
    if gapped == "-":
        changed = filler + changed[0][max(-lacking, 0) :], changed[1]
    else:
        changed = changed[0], changed[1][: len(changed[1]) + min(lacking, 0)] + filler
    return cut(locus, placed, changed).replace("N", "")


def _notes(placed: list[Placed], sequences: list[Sequenced], names: list[str]) -> list[str]:
    most = max(sequence.weight for sequence in sequences)
    differing = [
        sequence.length not in (None, length_of(name)) and sequence.weight > 0.1 * most
        for sequence, name in zip(sequences, names, strict=True)
    ]
    found = {
        "flanks are cut off": any(max(read.ends) > 3 for read in placed),
        "the sequences stop short of the usual range, and the usual bases are assumed": any(
            min(read.ends) < 0 for read in placed
        ),
        "a sequence's length is not the one in the file": any(differing),
    }
    return [note for note, applies in found.items() if applies]
