"""What an analysis asks of a signal model, and how a model becomes a pytree."""

from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any, ClassVar, Protocol, runtime_checkable

import jax
import numpy as np
import pandas as pd
from jax.tree_util import GetAttrKey

from stratum.digests import digest
from stratum.genetics.frequencies import Frequencies
from stratum.genetics.genotypes import Genotype
from stratum.inference.evidence import Evidence
from stratum.models.mixture import Mixture

EMPTY_PROFILE = "empty profile"


@runtime_checkable
class SignalModel(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def options(self) -> Sequence[str]:
        """The names of those that `configured` takes."""

    def configured(self, **options: Any) -> "SignalModel":
        """This model with other options, such as the analytical `threshold`."""

    def observe(
        self, peaks: pd.DataFrame, frequencies: Frequencies, typed: Mapping[str, Genotype]
    ) -> Evidence:
        """Prepare the peaks of one sample, or of replicates. Raise `InputError` if it cannot."""

    @property
    def degrades(self) -> bool:
        """Whether signal depends on fragment length."""

    def markers_to_simulate(self, frequencies: Frequencies) -> list[str]: ...

    def simulate(self, mixture: Mixture, rng: np.random.Generator) -> pd.DataFrame:
        """One run's peaks: `marker, dye, allele, size, height`."""


class Static:
    """Things in a pytree that are not traced. They are compared by content, and need no hash."""

    def __init__(self, *items: Any) -> None:
        self.items = items

    def __hash__(self) -> int:
        return len(self.items)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Static) or len(self.items) != len(other.items):
            return False
        pairs = zip(self.items, other.items, strict=True)
        return all(a is b or digest(a) == digest(b) for a, b in pairs)


class Calibrated:
    """A dataclass that is a pytree, whose leaves are the numbers in its `calibrated` fields."""

    calibrated: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_pytree_with_keys(cls, cls._flatten, cls._unflatten)

    def _flatten(self: Any) -> tuple[list[tuple[Any, Any]], Static]:
        named = [(GetAttrKey(name), _as_arrays(getattr(self, name))) for name in self.calibrated]
        return named, Static(*(getattr(self, name) for name in self._settings()))

    @classmethod
    def _unflatten(cls, settings: Static, children: Any) -> Any:
        # Gradients and tracers are not checked as parameters are.
        model = object.__new__(cls)
        vars(model).update(zip(cls.calibrated, children, strict=True))
        vars(model).update(zip(cls._settings(), settings.items, strict=True))
        return model

    @classmethod
    def _settings(cls: Any) -> list[str]:
        return [field.name for field in fields(cls) if field.name not in cls.calibrated]


def _as_arrays(value: Any) -> Any:
    """JAX would sort a plain dict's keys, and take each float of a tuple as a leaf."""
    if type(value) is dict:
        return OrderedDict((key, _as_arrays(item)) for key, item in value.items())
    numbers = value if type(value) is tuple else (value,)
    return np.array(value, float) if all(isinstance(n, float) for n in numbers) else value
