"""Who carries what, given the signal: exact posterior moments for a batch of parameter draws."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from stratum.engine.graph import MarkerGraph
from stratum.engine.moment_plan import CLEARED, ONE, TABLES, Group, Results, plan_moments
from stratum.engine.recursion import LOG_TRUSTED, added, finite_or_zero, row_of, rows_of
from stratum.engine.terms import END_STATE, Terms
from stratum.runtime.compiling import jit_for_one_core
from stratum.runtime.padding import doubled, padded_to
from stratum.runtime.precision import require_double_precision


class Moments(NamedTuple):
    """One marker's. Where the signal is impossible, the moments are 0."""

    log_likelihood: Float[np.ndarray, " draws"]
    copies: Float[np.ndarray, "groups alleles draws"]
    """The expected copies of each allele."""
    pairs: Float[np.ndarray, "groups alleles alleles draws"]
    """The expected number of ordered pairs of two different copies."""
    log_posteriors: list[Float[np.ndarray, "entries draws"]]
    """Of the entries of each factor's table, if they were asked for."""


class MomentSum:
    """The genotype sum of some markers, planned to give moments for each of their `groups`."""

    def __init__(
        self,
        graphs: Sequence[MarkerGraph],
        starts: Sequence[Sequence[int]],
        groups: Sequence[Sequence[Group]],
        entries: int,
        by_entry: bool = False,
    ) -> None:
        """`starts` say where each marker's tables begin, among `entries` in all."""
        require_double_precision()
        self._graphs, self._starts = graphs, starts
        self._program = program = plan_moments(graphs, starts, groups, entries, by_entry)
        log_prior, tables = np.zeros(entries), np.zeros(entries, dtype=np.int32)
        self._constants, self._tables, table = [], [], 1
        for graph, own in zip(graphs, starts, strict=True):
            self._constants.append(graph.add_log_prior(log_prior, own))
            self._tables.append(slice(table, table + len(own)))
            for start, length in zip(own, graph.table_lengths, strict=True):
                tables[start : start + length], table = table, table + 1
        count = len(program.operations)
        operations = padded_to(program.operations, doubled(2**14, count))
        self._scaling = jax.device_put((log_prior, tables)), doubled(2048, table)
        self._code = jax.device_put((program.terms, operations, np.int32(count)))

    @property
    def rows(self) -> int:
        """How many numbers it holds for each draw."""
        return self._program.rows

    def __call__(self, log_tables: Float[Array, "entries draws"]) -> list[Moments]:
        program = self._program
        logs, largest = _scaled(log_tables, *self._scaling[0], self._scaling[1])
        array, largest = np.asarray(_run(logs, *self._code, program.rows)), np.asarray(largest)
        logs, found = np.asarray(logs), []
        for at, (graph, chains) in enumerate(zip(self._graphs, program.results, strict=True)):
            first = chains[0].total - END_STATE
            stop = program.results[at + 1][0].total if at + 1 < len(program.results) else None
            with np.errstate(divide="ignore"):
                own = np.log(array[first : stop or program.kept.stop])
            if (lost := own[END_STATE] < LOG_TRUSTED).any():
                again = self._run_in_logs(logs[:, lost], program.operations[program.spans[at]])
                own[:, lost] = again[first : first + len(own)]
            moments = _combined(graph, chains, own, first)
            scale = largest[self._tables[at]].sum(axis=0) + self._constants[at]
            tables = (logs[start:] for start in self._starts[at])
            posteriors = [
                cavity + table[: len(cavity)]
                for cavity, table in zip(moments.log_posteriors, tables, strict=False)
            ]
            found.append(Moments(moments[0] + scale, *moments[1:3], posteriors))
        return found

    def _run_in_logs(self, logs: np.ndarray, operations: np.ndarray) -> np.ndarray:
        """Far slower, for the rare draws at which a marker's sum may have underflowed."""
        array = np.full((self.rows, logs.shape[1]), -np.inf)
        array[ONE + END_STATE], array[TABLES : TABLES + len(logs)] = 0, logs
        for first, stop, source, entry, target, blocks in operations:
            sources, entries, targets = (part[first:stop] for part in self._program.terms)
            array[target : target + CLEARED * blocks] = -np.inf
            rows = np.logaddexp.reduce(array[source + sources] + array[entry + entries], axis=1)
            np.logaddexp.at(array, target + targets, rows)
        return array


def _combined(graph: MarkerGraph, chains: list[Results], logs: np.ndarray, first: int) -> Moments:
    """The weighted sum of a marker's chains over its total, with cavities for the posteriors."""
    stride = chains[1].total - chains[0].total if len(chains) > 1 else len(logs)
    if len(chains) > 1:
        by_chain = logs[: stride * len(chains)].reshape(len(chains), stride, -1)
        # The first chain leaves nothing out, so it is the largest.
        relative = np.exp(by_chain - np.where(np.isneginf(by_chain[0]), 0, by_chain[0]))
        weights = [weight for weight, _ in graph.chains]
        with np.errstate(divide="ignore"):
            logs = by_chain[0] + np.log(np.tensordot(weights, relative, 1))
    else:
        logs = logs + np.log(graph.chains[0][0])
    total, rows, cavities = chains[0]
    log_total = logs[total - first]
    logs = logs - np.where(np.isneginf(log_total), np.inf, log_total)
    moments = np.exp(logs[rows - first])
    pairs = moments[:, 1:] + moments[:, 1:].swapaxes(1, 2)
    pairs *= 1 - np.eye(pairs.shape[1])[:, :, None] / 2
    lengths = zip(cavities, graph.table_lengths, strict=False)
    return Moments(log_total, moments[:, 0], pairs, [logs[at - first :][:n] for at, n in lengths])


@partial(jit_for_one_core, static_argnums=3)
def _scaled(logs: Array, log_prior: Array, tables: Array, count: int) -> tuple[Array, Array]:
    """The log tables with the prior, less the largest entry of each; and those entries."""
    logs = logs + log_prior[:, None]
    largest = finite_or_zero(jax.ops.segment_max(logs, tables, count))
    return logs - rows_of(largest, tables), largest


@partial(jit_for_one_core, static_argnums=4)
def _run(logs: Array, terms: Terms, operations: Array, count: Array, rows: int) -> Array:
    def operate(index: Array, array: Array) -> Array:
        first, stop, *offsets, blocks = row_of(operations, index)

        def clear(block: Array, array: Array) -> Array:
            zeros = jnp.zeros((CLEARED, array.shape[1]))
            return lax.dynamic_update_slice_in_dim(array, zeros, offsets[2] + CLEARED * block, 0)

        def add_rows(chunk: Array, array: Array) -> Array:
            sources, entries, targets = (
                row_of(jnp.asarray(part), chunk) + offset
                for part, offset in zip(terms, offsets, strict=True)
            )
            pairs = zip(sources, entries, strict=True)
            products = [rows_of(array, source) * rows_of(array, entry) for source, entry in pairs]
            return added(array, targets, sum(products[1:], products[0]))

        return lax.fori_loop(first, stop, add_rows, lax.fori_loop(0, blocks, clear, array))

    start = jnp.pad(jnp.exp(logs), ((TABLES, rows - TABLES - len(logs)), (0, 0)))
    return lax.fori_loop(0, count, operate, start.at[ONE + END_STATE].set(1))
