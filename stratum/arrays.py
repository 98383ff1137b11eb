"""The array type of records that cross into compiled code."""

from typing import Any, TypeAlias

AnyArray: TypeAlias = Any
"""A NumPy array where a record is built, and a JAX array or tracer where it is used."""
