"""Plain loops over rows of probabilities, where NumPy's reductions of short rows are slow."""

from functools import partial
from typing import Any

import numpy as np

from steadymax.arithmetic.reference import MASS_TOLERANCE
from steadymax.kernels.jit import inline, jit

_loop = partial(jit, _nrt=False)


@_loop
def are_distributions(rows: Any) -> bool:
    for at in range(len(rows)):
        mass, is_negative = 0.0, False
        for k in range(rows.shape[1]):
            mass += rows[at, k]
            is_negative |= rows[at, k] < 0
        if is_negative or not abs(mass - 1) <= MASS_TOLERANCE:
            return False
    return True


@_loop
def are_indices(labels: Any, classes: int) -> bool:
    fit = True
    for at in range(len(labels)):
        fit &= (labels[at] >= 0) & (labels[at] < classes)
    return fit


@_loop
def mark_labels(labels: Any, classes: int, cells: Any) -> None:
    """Put a 1 at each label, in rows of `classes` cells that lie end to end."""
    for at in range(len(labels)):
        cells[at * classes + labels[at]] = 1


@inline
def _is_worse(rows: Any, at: int, one: int, other: int) -> bool:
    return (rows[at, one] < rows[at, other]) | ((rows[at, one] == rows[at, other]) & (one > other))


@inline
def _sink(rows: Any, heaps: Any, at: int, size: int, place: int, entry: int) -> None:
    """Put a class at `place` or below it, in a heap whose worst class is first.

    It always walks to the bottom, which costs less than mispredicting where to stop.
    """
    while 2 * place + 1 < size:
        child = 2 * place + 1
        child += _is_worse(rows, at, heaps[at, min(child + 1, size - 1)], heaps[at, child])
        other = heaps[at, child]
        change = (other - entry) * _is_worse(rows, at, other, entry)
        heaps[at, place], entry, place = entry + change, other - change, child
    heaps[at, place] = entry


@_loop
def rank_rows(rows: Any, best: Any, values: Any) -> bool:
    """Fill `best` with each row's best classes in order, and `values` with theirs. Ties go to the
    lowest index. Returns whether any row holds NaN."""
    k, has_nan = best.shape[1], False
    for at in range(len(rows)):
        for column in range(rows.shape[1]):
            has_nan |= rows[at, column] != rows[at, column]
        for place in range(k - 1, -1, -1):
            _sink(rows, best, at, k, place, place)
        for column in range(k, rows.shape[1]):
            if rows[at, column] > rows[at, best[at, 0]]:
                _sink(rows, best, at, k, np.int64(0), column)
        for size in range(k - 1, 0, -1):
            last, best[at, size] = best[at, size], best[at, 0]
            _sink(rows, best, at, size, np.int64(0), last)
        for place in range(k):
            values[at, place] = rows[at, best[at, place]]
    return has_nan


@_loop
def keep_rows(rows: Any, best: Any, cutoff: float, out: Any) -> None:
    """The `best` classes and those above `cutoff`, scaled to sum to 1."""
    for at in range(len(rows)):
        for k in range(rows.shape[1]):
            out[at, k] = rows[at, k] if rows[at, k] > cutoff else 0
        for place in range(best.shape[1]):
            out[at, best[at, place]] = rows[at, best[at, place]]
        mass = 0.0
        for k in range(rows.shape[1]):
            mass += out[at, k]
        for k in range(rows.shape[1]):
            out[at, k] /= mass


@_loop
def hard_gradient(rows: Any, labels: Any, divisor: float, out: Any) -> None:
    """(p - one_hot(label)) / divisor."""
    for at in range(len(rows)):
        for k in range(rows.shape[1]):
            out[at, k] = rows[at, k] / divisor
        out[at, labels[at]] = (rows[at, labels[at]] - 1) / divisor


@_loop
def jacobians(rows: Any, out: Any) -> None:
    """Each line sums to 0. Using that, rather than p (1 - p), keeps the digits of a p near 1."""
    for at in range(len(rows)):
        for i in range(rows.shape[1]):
            before = after = 0.0
            for j in range(rows.shape[1]):
                out[at, i, j] = 0 - rows[at, i] * rows[at, j]
            for j in range(i):
                before += rows[at, j]
            for j in range(i + 1, rows.shape[1]):
                after += rows[at, j]
            out[at, i, i] = rows[at, i] * (before + after)
