"""The candidates of Karkar et al. (2019), with the paper's names for their parameters."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import product

import jax
import jax.numpy as jnp
from jaxtyping import Array

from stratum.components.candidate import DROP_OUT, PEAKS, Candidate, Form, Values
from stratum.errors import InputError

PARTS = tuple(f"{peaks} {what}" for what in ("height", DROP_OUT) for peaks in PEAKS)
Moments = tuple[Array, Array]


def _affine(x: Array, a: Array, b: Array, c: Array, d: Array) -> Moments:
    return a * x + b, c * x + d


def _affine_start(x: float, y: float) -> list[Values]:
    return [{"a": 0.7 * y / x, "b": 0.3 * y, "c": 0.2 * y / x, "d": 0.2 * y}]


def _scaled_decay(amplitude: Array, level: Array, j: Array, **affine: Array) -> Moments:
    return _affine(amplitude * (amplitude / level) ** (1 / j - 1), **affine)


def _falling_ratio(
    x: Array, parent: Array, a: Array, b: Array, c: Array, j: Array, k: Array,
    l: Array | None = None, m: Array | float = 0.0, n: Array | float = 0.0,  # noqa: E741
) -> Moments:  # fmt: skip
    fall = jnp.exp(-b * x)
    sd_fall = fall if l is None else jnp.exp(-l * x)
    return parent * (a * fall + c) + m, parent * (j * sd_fall + k) + n


def _ratio_form(*extra: str, on_parent: bool = True) -> Form:
    def starts(x: float, y: float) -> list[Values]:
        # The ratio may settle early or late, and each is a maximum of its own.
        ratio, rates = min(y / x, 0.1) if on_parent else 0.05, (1 / x, 8 / x, 60 / x)
        usual = {"a": 2 * ratio, "c": ratio, "j": ratio, "k": ratio / 2, "m": y / 4, "n": y / 8}
        pairs = product(rates, rates) if "l" in extra else zip(rates, rates, strict=True)
        each = [usual | {"b": mean_rate, "l": sd_rate} for mean_rate, sd_rate in pairs]
        return [{name: start[name] for name in (*"abcjk", *extra)} for start in each]

    signed = ("m",) if "m" in extra else ()
    if on_parent:
        return Form(lambda x, **values: _falling_ratio(x, x, **values), starts, signed)
    return Form(_falling_ratio, starts, signed)


AFFINE = Form(_affine, _affine_start, signed=("b",))
POSITIVE_AFFINE = Form(_affine, _affine_start)
SCALED_DECAY = Form(
    _scaled_decay, lambda x, y: [{**_affine_start(x, y)[0], "j": 1.0}], signed=("b",)
)
# Noise hardly follows the amplitude, which leaves its decay with several maxima.
LOOSE_DECAY = replace(
    SCALED_DECAY, start=lambda x, y: [{**_affine_start(x, y)[0], "j": j} for j in (1.0, 0.4, 4.0)]
)
RATIO = _ratio_form()
EXPONENTIAL = Form(
    lambda x, a, b: a * jnp.exp(-b * x), lambda x, _: [{"a": 0.8, "b": 1 / x}], fractions=("a",)
)
LOGISTIC = Form(
    lambda x, a, b: jax.nn.sigmoid(-b * (x - a)), lambda x, _: [{"a": x / 10, "b": 2 / x}], ("a",)
)
CONSTANT = Form(lambda x, a: a, {"a": 0.8}, fractions=("a",))

PAPER = (
    Candidate("TP1", "allele", ("template",), AFFINE),
    Candidate("TP2", "allele", ("degraded_template",), AFFINE),
    Candidate("TP3", "allele", ("level",), AFFINE),
    Candidate("TP4", "allele", ("amplitude",), AFFINE),
    Candidate("TP5", "allele", ("amplitude", "level"), SCALED_DECAY),
    Candidate("SP1", "stutter", ("parent",), AFFINE),
    Candidate("SP2", "stutter", ("amplitude",), AFFINE),
    # The paper's text has SR1 on the template, and its figure on the parent's height.
    Candidate("SR1", "stutter", ("template", "parent"), _ratio_form(on_parent=False)),
    Candidate("SPE1", "stutter", ("parent",), RATIO),
    Candidate("SPE2", "stutter", ("parent",), _ratio_form("m", "n")),
    Candidate("SPE3", "stutter", ("parent",), _ratio_form("l", "m", "n")),
    Candidate("NP1", "noise", ("level",), AFFINE),
    Candidate("NP2", "noise", ("amplitude",), AFFINE),
    Candidate("NP3", "noise", ("amplitude", "level"), LOOSE_DECAY),
    Candidate("TDO1", "allele", ("amplitude",), EXPONENTIAL, DROP_OUT),
    Candidate("TDO2", "allele", ("amplitude",), LOGISTIC, DROP_OUT),
    Candidate("SDO1", "stutter", ("parent",), EXPONENTIAL, DROP_OUT),
    Candidate("SDO2", "stutter", ("amplitude",), EXPONENTIAL, DROP_OUT),
    Candidate("NDO1", "noise", ("amplitude",), EXPONENTIAL, DROP_OUT),
    Candidate("NDO2", "noise", ("amplitude",), CONSTANT, DROP_OUT),
)
PAPERS_CHOICE = ("TP4", "SP1", "NP2", "TDO1", "SDO1", "NDO2")
SKEWED = tuple(
    replace(candidate, name=f"{candidate.name}-{law}", form=POSITIVE_AFFINE, distribution=law)
    for candidate in PAPER
    if candidate.name in PAPERS_CHOICE[:3]
    for law in ("log-normal", "gamma")
)
CANDIDATES = {candidate.name: candidate for candidate in (*PAPER, *SKEWED)}

Candidates = str | Candidate | Iterable[str | Candidate]


def pick_candidates(wanted: Candidates) -> Sequence[Candidate]:
    """Candidates by name or as they are. `paper` stands for the paper's twenty, `all` for all."""
    named = {name.casefold(): [candidate] for name, candidate in CANDIDATES.items()}
    named |= {"paper": list(PAPER), "all": list(CANDIDATES.values())}
    picked: dict[str, Candidate] = {}
    for choice in [wanted] if isinstance(wanted, str | Candidate) else wanted:
        if isinstance(choice, str) and choice.casefold() not in named:
            raise InputError(f"there is no candidate {choice!r}; they are {', '.join(CANDIDATES)}")
        for candidate in named[choice.casefold()] if isinstance(choice, str) else [choice]:
            if candidate not in CANDIDATES.values():
                candidate.check()
            if picked.setdefault(candidate.name, candidate) != candidate:
                raise InputError(f"two candidates are named {candidate.name}")
    return list(picked.values())
