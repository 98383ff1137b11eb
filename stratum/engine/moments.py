"""Who carries what, given the signal: exact posterior moments for a batch of parameter draws.

Their steps are many and each depends on the one before, so they always run on the CPU.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from stratum.arrays import finite_or_zero, row_of, rows_of
from stratum.engine.graph import MarkerGraph, Summand
from stratum.engine.moment_plan import CLEARED, ONE, TABLES, Group, Results, plan_moments
from stratum.engine.prior import Population, chain_places, plan_prior
from stratum.engine.run import InTurn, by_table, is_lost, multiply_add
from stratum.engine.terms import END_STATE
from stratum.runtime.compiling import jit_for_one_core
from stratum.runtime.devices import host
from stratum.runtime.padding import bucket_size, padded_to
from stratum.runtime.precision import require_double_precision


class Moments(NamedTuple):
    """One marker's posterior moments. Where the signal is impossible, they are 0."""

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
        summands: Sequence[Summand],
        groups: Sequence[Sequence[Group]],
        entries: int,
        population: Population,
        by_entry: bool = False,
    ) -> None:
        """The tables have so many `entries` in all."""
        require_double_precision()
        self._summands = summands
        self._program = program = plan_moments(summands, groups, entries, by_entry)
        frequencies, theta, drop_in = map(np.asarray, population)
        prior = plan_prior(summands, entries, len(frequencies))
        log_prior = prior.log_terms(frequencies, theta)[prior.terms].sum(axis=0)
        weights = prior.weights(theta, drop_in)
        self._weights = [weights[at] for at in chain_places(summands)[0]]
        tables, table = np.zeros(entries, dtype=np.int32), 1
        self._tables = []
        for graph, starts, *_ in summands:
            self._tables.append(slice(table, table + len(starts)))
            for start, length in zip(starts, graph.table_lengths, strict=True):
                tables[start : start + length], table = table, table + 1
        count = len(program.operations)
        operations = padded_to(program.operations, bucket_size(2**14, count))
        self._log_prior, self._table_of_entry = jax.device_put((log_prior, tables), host())
        self._table_room = bucket_size(2048, table)
        self._schedule = jax.device_put(InTurn(program.terms, operations, np.int32(count)), host())

    @property
    def rows(self) -> int:
        """How many numbers it holds for each draw."""
        return self._program.rows

    def __call__(self, log_tables: Float[Array, "entries draws"]) -> list[Moments]:
        program = self._program
        log_tables = jax.device_put(log_tables, host())
        logs, largest = _scaled(log_tables, self._log_prior, self._table_of_entry, self._table_room)
        array, largest = np.asarray(_run(logs, self._schedule, program.rows)), np.asarray(largest)
        logs, found = np.asarray(logs), []
        for at, (summand, chains) in enumerate(zip(self._summands, program.results, strict=True)):
            first = chains[0].total - END_STATE
            stop = program.results[at + 1][0].total if at + 1 < len(program.results) else None
            with np.errstate(divide="ignore"):
                results = np.log(array[first : stop or program.kept.stop])
            if (lost := is_lost(array[chains[0].total])).any():
                again = self._run_in_logs(logs[:, lost], program.operations[program.spans[at]])
                results[:, lost] = again[first : first + len(results)]
            moments = _combined(summand.graph, self._weights[at], chains, results, first)
            posteriors = [
                cavity + logs[start : start + len(cavity)]
                for cavity, start in zip(moments.log_posteriors, summand.starts, strict=False)
            ]
            log_likelihood = moments.log_likelihood + largest[self._tables[at]].sum(axis=0)
            found.append(Moments(log_likelihood, moments.copies, moments.pairs, posteriors))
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


def _combined(
    graph: MarkerGraph, weights: np.ndarray, chains: list[Results], logs: np.ndarray, first: int
) -> Moments:
    """The weighted sum of a marker's chains over its total, with cavities for the posteriors."""
    stride = chains[1].total - chains[0].total if len(chains) > 1 else len(logs)
    if len(chains) > 1:
        by_chain = logs[: stride * len(chains)].reshape(len(chains), stride, -1)
        # The first chain leaves nothing out, so it is the largest.
        relative = np.exp(by_chain - np.where(np.isneginf(by_chain[0]), 0, by_chain[0]))
        with np.errstate(divide="ignore"):
            logs = by_chain[0] + np.log(np.tensordot(weights, relative, 1))
    else:
        logs = logs + np.log(weights[0])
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


@partial(jit_for_one_core, static_argnums=2)
def _run(logs: Array, schedule: InTurn, rows: int) -> Array:
    def with_itself(array: Array, *terms: Array) -> Array:
        return multiply_add(by_table(array))(array, *terms)

    def operate(index: Array, array: Array) -> Array:
        *operation, blocks = row_of(schedule.operations, index)

        def clear(block: Array, array: Array) -> Array:
            zeros = jnp.zeros((CLEARED, array.shape[1]))
            return lax.dynamic_update_slice_in_dim(array, zeros, operation[-1] + CLEARED * block, 0)

        return schedule.operate(with_itself, lax.fori_loop(0, blocks, clear, array), *operation)

    start = jnp.pad(jnp.exp(logs), ((TABLES, rows - TABLES - len(logs)), (0, 0)))
    return lax.fori_loop(0, schedule.length, operate, start.at[ONE + END_STATE].set(1))
