"""The loops of a prototype fit that visit every sampled cell, or every row and class."""

import numpy as np
from numpy.typing import NDArray

from steadymax.arrays import Doubles, Floats, Reals
from steadymax.kernels import vectors as v
from steadymax.kernels.jit import inline, jit
from steadymax.kernels.tiles import LANES


@jit
def write_residuals(
    values: Floats,
    labels: NDArray[np.int32],
    centres: Doubles,
    roots: Doubles,
    gain: Doubles,
    residuals: Reals,
    squares: Doubles,
) -> None:
    """Measure each row from its class's centre, and add up each column's squares."""
    for row in range(values.shape[0]):
        label, root = labels[row], roots[row]
        for column in range(values.shape[1]):
            residual = (values[row, column] - centres[label, column]) * gain[column] * root
            residuals[row, column] = residual
            squares[column] += residual * residual


@jit
def write_excess(
    lengths: Reals,
    cross: Reals,
    between: Doubles,
    indices: NDArray[np.intp],
    factors: Doubles,
    kept: float,
    excess: Floats,
) -> None:
    """How much farther each row is from each mean than from its own, had the row been left out.

    A row is centre + reach · residual. In some metric, `lengths` is ‖residual‖², `cross` is point ·
    residual (the means come first among the points), and `between` is ‖mean - centre‖².
    `indices` has three lines: each row's class, and its centre's place in `cross` and `between`.
    `factors` has its reach, the stretch of its distance to its own mean, the multiple of
    kept · residual ⊗ residual that it takes from the covariance, and three lines to work in.
    """
    for row in range(len(lengths)):
        pull, length = kept * factors[2, row], lengths[row]
        factors[3, row] = pull / max(1 - pull * length, 1e-9)
        factors[4, row] = cross[indices[1, row], row]
        own = _distance(lengths, cross, between, indices, factors, indices[0, row], row)
        factors[5, row] = own * factors[1, row] * factors[1, row]
    for k in range(len(excess)):
        for row in range(len(lengths)):
            other = _distance(lengths, cross, between, indices, factors, np.intp(k), row)
            excess[k, row] = 0.0 if k == indices[0, row] else other - factors[5, row]


@inline
def _distance(
    lengths: Reals,
    cross: Reals,
    between: Doubles,
    indices: NDArray[np.intp],
    factors: Doubles,
    k: int,
    row: int,
) -> float:
    """By Sherman and Morrison's formula, the metric without a row grows along its residual."""
    reach, growth, away = factors[0, row], factors[3, row], factors[4, row] - cross[k, row]
    along = reach * lengths[row] + away
    return between[k, np.uintp(indices[2, row])] + reach * (along + away) + growth * along * along


@jit
def gap_moments(
    counts: Floats, normalisers: Floats, gaps: Floats, sharpness: float
) -> tuple[float, float]:
    """The mean and variance of each row's gaps under softmax(sharpness × gaps), summed.

    `gaps` is classes × rows, and none is above 0. Each row is added `counts` times, and the
    logarithm of its softmax's denominator goes to `normalisers`.
    """
    means = variances = 0.0
    for row in range(0, gaps.shape[1], LANES):
        count = gaps.shape[1] - row
        total = first = second = v.splat(gaps, 0)
        for k in range(len(gaps)):
            gap = v.load_first(gaps, (k, row), count)
            weight = v.exp_nonpositive(gap * sharpness)
            total += weight
            first += weight * gap
            second += weight * gap * gap
        v.store_first(normalisers, row, v.log(total), count)
        mean, times = first / total, v.load_first(counts, row, count)
        means += v.total(times * mean)
        variances += v.total(times * (second / total - mean * mean))
    return means, variances
