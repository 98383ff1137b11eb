"""One spelling for each marker and allele."""

import re
from functools import cache

from stratum.errors import InputError
from stratum.genetics.sequences import STRNAMING, sequence_name, sequence_of

AMELOGENIN = "AMEL"
OFF_LADDER = "OL"

_ALIASES = dict.fromkeys(["AM", "AMELO", "AMELOGENIN"], AMELOGENIN) | {"THO1": "TH01"}
_BASES_A_REPEAT = {"D22S1045": 3, "PENTAB": 5, "PENTAC": 5, "PENTAD": 5, "PENTAE": 5}
_SEX_LINKED = re.compile(r"DY[SF]\d|YGATA|YINDEL|DXS\d|HPRTB")
_FORENSIC_MARKER = re.compile(r"D\d+S\d+|AMEL|CSF1PO|FGA|PENTA[A-E]|SE33|TH01|TPOX|VWA")
_REPEATS = re.compile(r"(\d{1,3})(?:[.,]([0-5])0*|[.,]0+)?")
_LENGTH = re.compile(r"\d+(\.\d)?|[XY]")
_LUS = re.compile(r"(?:LUS)?([\d.,]+)((?:_\d{1,3})+)")
_EXPONENT = re.compile(r"\d(\.\d+)?E\+0\d")
_UNCALLED = re.compile(r"OL( ?ALLELE)? ?\??|OMR|OB|OFF[ -]?LADDER|\?|[<>]\s*\d+([.,]\d)?")


@cache
def marker_name(text: str) -> str:
    """The name under which stratum knows a marker.

    >>> [marker_name(name) for name in ("Penta D", "vWA", "AM", "Amelogenin")]
    ['PENTAD', 'VWA', 'AMEL', 'AMEL']
    """
    name = re.sub(r"[\s_.-]", "", text).upper()
    return _ALIASES.get(name, name)


def is_quality_sensor(marker: str) -> bool:
    return bool(re.fullmatch(r"QS\d|IQC[SL]|QI[SL]", marker))


def is_forensic_marker(marker: str) -> bool:
    """Whether this is certainly the name of a human marker. Others may be markers too."""
    return bool(_FORENSIC_MARKER.fullmatch(marker))


def is_snp(marker: str) -> bool:
    return bool(re.fullmatch(r"RS\d+([A-Z]\d+\w+)?", marker))


def is_sex_linked(marker: str) -> bool:
    return bool(_SEX_LINKED.match(marker))


@cache
def allele_name(text: str) -> str | None:
    """The name under which stratum knows an allele, or None if the text is not one.

    >>> [allele_name(name) for name in ("10.0", "9,3", "x", ">20", "09-Mar")]
    ['10', '9.3', 'X', 'OL', None]
    >>> [allele_name(name) for name in ("a", "14.0_13_1", "9.3: [aatg]6atg [aatg]3")]
    ['A', '14_13_1', '9.3:[AATG]6 ATG [AATG]3']
    """
    name = text.strip().upper()
    if name in ("X", "Y"):
        return name
    if _UNCALLED.fullmatch(name):
        return OFF_LADDER
    if STRNAMING.fullmatch(name):
        return name
    if _EXPONENT.fullmatch(name):
        name = f"{float(name):g}"
    if match := _REPEATS.fullmatch(name):
        return from_repeats(int(match[1]), int(match[2] or 0))
    if match := _LUS.fullmatch(name):
        length, rest = allele_name(match[1]), match[2]
    elif ":" in name:
        prefix, _, bases = name.partition(":")
        length, rest = allele_name(prefix), f":{sequence_name(bases) or ''}"
    else:
        return sequence_name(name)
    return length + rest if length and is_length(length) and rest != ":" else None


@cache
def is_length(allele: str) -> bool:
    """Whether this name gives a fragment's length alone, as capillary data do."""
    return bool(_LENGTH.fullmatch(allele))


def length_of(allele: str) -> str | None:
    """The repeat number in an allele's name, if it has one.

    >>> [length_of(name) for name in ("9.3", "14_13_1", "8:[AATG]8", "[AATG]8")]
    ['9.3', '14', '8', None]
    """
    length = re.split("[_:]", allele)[0]
    return length if is_length(length) else None


@cache
def identity(allele: str) -> str:
    """What is the same for every spelling of an allele, on either strand.

    >>> identity("2:[AATG]2") == identity("CATT CATT"), identity("A") == identity("T")
    (True, False)
    """
    return sequence_of(allele) or allele


def allele_order(allele: str) -> tuple[tuple[int, int], str]:
    """A sort key for any kind of name."""
    return to_repeats(length_of(allele) or "0"), allele


@cache
def to_repeats(allele: str) -> tuple[int, int]:
    """An allele's whole repeats and extra bases. X and Y count as 0 and 1.

    >>> to_repeats("31.2")
    (31, 2)
    """
    if allele in ("X", "Y"):
        return int(allele == "Y"), 0
    if not is_length(allele):
        raise InputError(
            f"{allele!r} is not a repeat number, which this model needs; for sequences and SNPs, "
            "use gamma, negative-binomial or euroformix"
        )
    repeats, _, extra = allele.partition(".")
    return int(repeats), int(extra or 0)


def from_repeats(repeats: int, extra: int) -> str:
    return f"{repeats}.{extra}" if extra else str(repeats)


def bases_a_repeat(marker: str) -> int:
    return _BASES_A_REPEAT.get(marker, 4)


def bases_in(marker: str, length: str) -> int:
    repeats, extra = to_repeats(length)
    return repeats * bases_a_repeat(marker) + extra


def length_with(marker: str, bases: int) -> str | None:
    return from_repeats(*divmod(bases, bases_a_repeat(marker))) if bases >= 0 else None


@cache
def shifted(allele: str, repeats: int) -> str | None:
    """The allele that many whole repeats longer, or None where stutter cannot reach.

    >>> shifted("9.3", -1), shifted("X", 1)
    ('8.3', None)
    """
    whole, extra = to_repeats(allele)
    if allele in ("X", "Y") or whole + repeats < 0:
        return None
    return from_repeats(whole + repeats, extra)


def stutter_order(allele: str) -> tuple[int, int]:
    """A sort key that runs down each ladder of whole repeats, so that parents come first."""
    whole, extra = to_repeats(allele)
    return extra, -whole


@cache
def dye_name(text: str) -> str:
    """GeneMapper's letter for a dye colour. Other names stay as they are, in upper case."""
    name = text.strip().upper()
    return name[0] if name in ("BLUE", "GREEN", "YELLOW", "RED", "PURPLE", "ORANGE") else name
