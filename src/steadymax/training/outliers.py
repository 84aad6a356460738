"""Holding gross outliers, such as a logger's -9999, near the other rows for a linear fit.

A few of them inflate a column's deviation until its real variation is penalised away, and each
pulls on the weights in proportion to its distance.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from steadymax.model.steps import Clip, Scale
from steadymax.training.choice import choose
from steadymax.training.encoding import class_medians
from steadymax.training.fit import Fit, TrainingData
from steadymax.training.linear import fit_linear
from steadymax.training.scaling import Moments, column_moments

_LARGEST = float(np.finfo(np.float32).max)
_SAMPLE_ROWS, _FEWEST_ROWS = 1000, 20
_TAIL = 0.1
"""The share of rows at each end of a column that lie outside its bulk."""
_GROSS = 10.0
"""The deviation, in widths of the bulk, that calls for limits. A normal column has 0.4."""
_ROOM = 0.5
"""How many widths the limits lie beyond the bulk."""


def fit_linear_clipped(data: TrainingData, *, clip: bool = False, **options: Any) -> Fit:
    """`fit_linear`, with limits where validation favours them: far values may also be real.

    Only a search for C validates. At a given C there are limits if `clip` asks for them.
    """
    moments = column_moments(data.inputs)
    limits = limits_of(data, moments) if clip or "C" not in options else None
    fits = [with_limits(fit_linear(limited(data, limits), **options), limits)] if limits else []
    if not (clip and fits):
        fits.append(fit_linear(data, moments=moments, **options))
    return choose(fits, data.labels).fit if len(fits) > 1 else fits[0]


def limits_of(data: TrainingData, moments: Moments) -> Clip | None:
    """Limits for the raw columns that need them. They take in every class's typical value."""
    count = len(data.labels)
    if count < _FEWEST_ROWS:
        return None
    rows = np.random.default_rng(0).permutation(count)
    sample, tail = (
        np.sort(data.inputs[rows[:_SAMPLE_ROWS]].T),
        int(_TAIL * min(count, _SAMPLE_ROWS)),
    )
    low, high = sample[:, [tail, -1 - tail]].T.astype(np.float64)
    gross = (low < high) & (moments.deviation > _GROSS * (high - low))
    if not gross.any():
        return None
    for medians in class_medians(data.inputs, data.labels, rows, gross):
        low[gross], high[gross] = np.minimum(low[gross], medians), np.maximum(high[gross], medians)
    room = np.where(gross, _ROOM * (high - low), np.inf)
    return Clip(*np.clip([low - room, high + room], -_LARGEST, _LARGEST))


def limited(data: TrainingData, limits: Clip | None) -> TrainingData:
    return replace(data, inputs=np.clip(data.inputs, limits.low, limits.high)) if limits else data


def with_limits(fit: Fit, limits: Clip | None) -> Fit:
    """A fit to `limited` rows, for rows as they come. Scaling stays the first step."""
    if limits is None:
        return fit
    scale, *others = fit.steps
    assert isinstance(scale, Scale)
    ends = (np.array([limits.low, limits.high], np.float64) - scale.centre) * scale.gain
    steps = scale, Clip(*ends.clip(-_LARGEST, _LARGEST)), *others
    return replace(fit, steps=steps, settings=fit.settings | {"clip": True})
