"""Fitting the guard: a range for each column, and a limit on the distance from the training cloud.

Both are sized by cross-validation, so that they flag a set share of new clean rows whatever the
number of columns or the shape of their tails.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise, starmap

import numpy as np

from steadymax.arrays import Doubles, Flags, Floats, Indices, Reals
from steadymax.kernels.blas import one_blas_thread
from steadymax.model.guard import Guard
from steadymax.model.schema import Schema
from steadymax.uncertainty.cloud import Cloud, centred, condensed, fit_cloud
from steadymax.uncertainty.columnwise import columns_of, flag_counts, ranges
from steadymax.uncertainty.folds import compact, rows_by_class

RANK = 16
FAR_SHARE = 0.007
"""The share of clean rows that the distance is meant to flag."""
OUTSIDE_SHARE = 0.004
"""The most that the ranges are meant to flag."""

_LEAST_MARGIN = 0.1
_LEAST_FENCE = 3.0
_FOLDS = 4
_MOST_ROWS = 10_000
_MOST_CELLS = 2_000_000
_ROWS_PER_CLASS = 25
_FEWEST_ROWS_FOR_DISTANCE = 8
_LEAST_SPAN = 1e-32
"""Below this a column's gain could overflow, so its range alone guards it."""
_HUGE = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class _Sample:
    """Random rows, then a few more of each class so that none is missed. Gaps are filled."""

    values: Floats
    """Columns × rows."""
    class_rows: list[Indices]
    """The rows of each class that has any."""
    folds: list[slice]
    """The random rows, fold after fold. Dependent rows share one."""

    @property
    def size(self) -> int:
        """The number of random rows."""
        return self.folds[-1].stop

    @cached_property
    def ordered(self) -> Floats:
        """Each column's random values, ascending."""
        return np.sort(self.values[:, : self.size])


def fit_guard(
    schema: Schema,
    cells: Floats,
    labels: Indices,
    *,
    units: Indices | None = None,
    seed: int = 0,
    rank: int = RANK,
) -> Guard:
    """The guard for these training rows, whose cells are finite or missing.

    It costs the device 2 × features × `rank` multiplications and constants.
    """
    sample = _sample(schema, cells, labels, units, np.random.default_rng(seed))
    lowest, highest, has_gaps = ranges(cells)
    fills = np.where(has_gaps, schema.fills, np.nan).astype(np.float64)
    low, high = _without_glitches(sample, np.fmin(lowest, fills), np.fmax(highest, fills))
    numeric = schema.category_counts == 0
    middle = sample.ordered[:, sample.size // 2, None]
    is_sparse = flag_counts(sample.ordered == middle) >= 0.95 * sample.size
    margin = _margins(sample, low, high, numeric, is_sparse, len(cells))

    live = numeric & (high - low > _LEAST_SPAN) & (high - low < _HUGE)
    live &= len(cells) >= _FEWEST_ROWS_FOR_DISTANCE
    rank = max(min(rank, int(live.sum()) - 1, len(cells) // 4), 0)
    centre, gain, limit = np.zeros(len(live)), np.zeros(len(live)), 0.0
    directions, shrink = np.zeros((len(live), rank)), np.zeros((rank, len(live)))
    if live.any():
        # A rare indicator has next to no variance; its 1 must not count as a hundred deviations.
        least_spread = (high - low) * np.where(is_sparse, 0.25, 0.5 / math.sqrt(len(cells)))
        values = sample.values[live].astype(np.float64)
        values.clip((low - margin)[live, None], (high + margin)[live, None], out=values)
        values -= middle[live]  # Products of large values would lose their variation.
        with one_blas_thread():
            cloud, limit = _cloud_and_limit(sample, values, least_spread[live], rank)
        centre[live], gain[live] = cloud.centre + middle[live, 0], cloud.gain
        directions[live], shrink[:, live] = cloud.directions, cloud.shrink
    low = np.where(numeric, low - margin, 0)
    high = np.where(numeric, high + margin, schema.category_counts - 1)
    low32, high32, centre32, gain32, directions32, shrink32 = (
        np.clip(part, -_HUGE, _HUGE).astype(np.float32)
        for part in (low, high, centre, gain, directions, shrink)
    )
    return Guard(low32, high32, has_gaps, centre32, gain32, directions32, shrink32, limit)


def _sample(
    schema: Schema,
    cells: Floats,
    labels: Indices,
    units: Indices | None,
    random: np.random.Generator,
) -> _Sample:
    size = min(max(_MOST_CELLS // cells.shape[1], 500), _MOST_ROWS, len(cells))
    shuffled = random.permutation(len(cells))
    classes = len(schema.classes)
    each = min(max(size // classes, 1), _ROWS_PER_CLASS)
    firsts = np.concatenate([own[:each] for own in rows_by_class(labels[shuffled], classes)])

    folds = np.arange(size) % _FOLDS
    if units is not None and (ids := compact(units[shuffled[:size]])).max() > 0:
        folds = random.permutation(ids.max() + 1)[ids] % _FOLDS
    by_fold = [own for own in rows_by_class(folds, _FOLDS) if len(own)]
    rows = shuffled[np.concatenate([*by_fold, firsts[firsts >= size]])]
    return _Sample(
        columns_of(schema.filled(cells.take(rows, axis=0))),
        [own for own in rows_by_class(labels[rows], classes) if len(own)],
        list(starmap(slice, pairwise(accumulate(map(len, by_fold), initial=0)))),
    )


def _without_glitches(sample: _Sample, low: Doubles, high: Doubles) -> tuple[Doubles, Doubles]:
    """The ranges without a few wild cells, such as 9999 for a lost reading, which would blind them.

    The fence is some spans beyond the bulk of the rows and every class's median.
    """
    if sample.size < 50:
        return low, high
    spared = math.ceil(sample.size * 0.005)
    bottom, top = sample.ordered[:, [spared, -1 - spared]].T.astype(np.float64)
    wide = np.maximum(bottom - low, high - top) > _LEAST_FENCE * (top - bottom)
    if not wide.any():
        return low, high
    values = sample.values[wide].astype(np.float64)
    medians = np.array([_median(values.take(own, axis=1)) for own in sample.class_rows])
    bottom, top = np.minimum(bottom[wide], medians.min(0)), np.maximum(top[wide], medians.max(0))
    span = np.where(top > bottom, top - bottom, np.inf)
    excess = np.sort(_excess(values[:, : sample.size], bottom, top, span).max(axis=0))
    fence = span * max(_LEAST_FENCE, excess[-1 - max(int(len(excess) * OUTSIDE_SHARE / 2), 1)])
    bottom, top = bottom - fence, top + fence
    inside = (values >= bottom[:, None]) & (values <= top[:, None])
    low, high = low.copy(), high.copy()
    low[wide] = np.where(low[wide] < bottom, values.min(1, where=inside, initial=np.inf), low[wide])
    high[wide] = np.where(
        high[wide] > top, values.max(1, where=inside, initial=-np.inf), high[wide]
    )
    return low, high


def _median(values: Doubles) -> Doubles:
    """Along the last axis. Sorting is several times faster than `np.median`."""
    ordered, count = np.sort(values), values.shape[-1]
    return (ordered[..., count // 2] + ordered[..., (count - 1) // 2]) / 2


def _margins(
    sample: _Sample, low: Doubles, high: Doubles, numeric: Flags, is_sparse: Flags, rows: int
) -> Doubles:
    """A tenth of each span, more for few rows, and more again if left-out rows need it."""
    span = high - low
    least = _LEAST_MARGIN + (6 + 3 * math.log(len(span))) / rows
    if rows < 50 or not span[numeric].any():
        return least * span

    values = sample.values[numeric, : sample.size]
    values.clip(*np.array([low, high], np.float32)[:, numeric, None], out=values)
    own, share = _left_out_excess(values, sample.folds, span[numeric] / 100)
    if share > 1 and (is_sparse & numeric).any():
        # Columns that are nearly always 0, such as border pixels, have not shown their span yet.
        usual = np.median(span[numeric & (span > 0)])
        widened = np.where(is_sparse, np.maximum(span, usual), span)
        least_span = np.where(is_sparse, widened, span / 100)[numeric]
        if (wide := _left_out_excess(values, sample.folds, least_span))[1] < share:
            span, (own, share) = widened, wide
    # The ranges come from all rows, which reach further than those of a sample.
    shares = np.full(len(span), max(least, share if rows <= 10 * sample.size else share / 2))
    shares[numeric] = np.maximum(shares[numeric], np.minimum(own, 1))
    return span * shares


def _left_out_excess(
    values: Floats, folds: list[slice], least_span: Doubles
) -> tuple[Doubles, float]:
    """The margins, in spans, that left-out rows need: each column's own, and one for all.

    A column that drifts, or differs between groups, thus leaves the others' ranges tight.
    """
    spared = max(int(values.shape[1] * OUTSIDE_SHARE), 1)
    lows, highs = (
        np.array([pick(values[:, f], axis=1) for f in folds]) for pick in (np.min, np.max)
    )
    found = [np.zeros((len(values), spared + 1))]  # These stand for all the rows within range.
    for at, fold in enumerate(folds):
        low, high = np.delete(lows, at, 0).min(axis=0), np.delete(highs, at, 0).max(axis=0)
        held = values[:, fold]
        outside = ((held < low[:, None]) | (held > high[:, None])).any(axis=0)
        span = np.maximum(np.subtract(high, low, dtype=np.float64), least_span)
        found.append(_excess(held[:, outside].astype(np.float64), low, high, span))
    excess = np.hstack(found)
    own = np.sort(excess)[:, -1 - spared]
    excess[own > np.clip(4 * np.median(own), _LEAST_MARGIN, 2)] = 0
    return own, float(np.sort(excess.max(axis=0))[-1 - spared])


def _excess(values: Doubles, low: Reals, high: Reals, span: Doubles) -> Doubles:
    """How many spans each cell lies outside its range."""
    beyond = np.maximum(values - high[:, None], low[:, None] - values)
    return beyond / np.where(span > 0, span, np.inf)[:, None]


def _cloud_and_limit(
    sample: _Sample, values: Doubles, least_spread: Doubles, rank: int
) -> tuple[Cloud, float]:
    count = values.shape[1]
    weights = _fair_weights(sample, values, least_spread, rank)
    parts = [
        condensed(values[:, rows], weights[rows])
        for rows in (*sample.folds, slice(sample.size, None))
    ]
    whole = np.hstack(parts)
    # A column may vary in one group only; that group must not set a limit that passes anything.
    fold_spread = np.maximum(least_spread, np.linalg.norm(centred(whole)[1], axis=1) / 2)
    left_out = np.empty(sample.size)
    for at, fold in enumerate(sample.folds):
        others = fit_cloud(np.hstack(parts[:at] + parts[at + 1 :]), count, fold_spread, rank)
        left_out[fold] = others.distances(values[:, fold])
    # With too few rows to see that far into the tail, the limit lies beyond the farthest.
    position = math.ceil((1 - FAR_SHARE) * (sample.size + 1))
    beyond = max(1 / (FAR_SHARE * sample.size), 1) ** 0.25
    limit = np.sort(left_out)[min(position, sample.size) - 1] * beyond
    return fit_cloud(whole, count, least_spread, rank), float(limit)


def _fair_weights(sample: _Sample, values: Doubles, least_spread: Doubles, rank: int) -> Doubles:
    """A rare class may be far from the rest, yet it is no fault: it gains weight until the cloud
    covers it. Single far rows lose weight, so that they cannot inflate it."""
    count = values.shape[1]
    weights, class_weights = np.ones(count), np.ones(count)
    for _ in range(2):
        cloud = fit_cloud(condensed(values, weights), count, least_spread, rank)
        distances = cloud.distances(values)
        usual, far = np.quantile(np.sort(distances[: sample.size]), [0.9, 0.98]) + 1e-9
        cut = np.full(count, far)
        for own in sample.class_rows:
            typical = float(_median(distances[own]))
            cut[own] = max(far, 2 * typical)
            if typical > far and len(own) >= 3:
                most = max(count / len(sample.class_rows) / len(own), 1)
                class_weights[own] = np.minimum(class_weights[own] * 2 * typical / usual, most)
        weights = class_weights * (cut / np.maximum(distances, cut)) ** 2
    return weights
