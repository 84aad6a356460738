"""The array functions on Dask arrays: the same kernels, mapped over blocks of whole rows.

Options are checked at once, on a stand-in of one row. Faults in the data surface on computing.
"""

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from steadymax.arithmetic.reference import Array
from steadymax.errors import InputError
from steadymax.functional import arguments
from steadymax.functional.batch import Batch, Options
from steadymax.functional.labels import as_labels, is_soft


def _whole_rows(z: Any, axes: tuple[int, ...], out: object) -> Any:
    if out is not None:
        raise InputError("out cannot take a lazy result. Leave it unset, and use dask.array.store.")
    _check_known(z, "z")
    if all(z.numblocks[axis] == 1 for axis in axes):
        return z
    return z.rechunk({axis: -1 if axis in axes else "auto" for axis in range(z.ndim)})


def _check_known(array: Any, name: str) -> None:
    if np.isnan(array.shape).any():
        raise InputError(f"The size of {name} is unknown. Call {name}.compute_chunk_sizes() first.")


def _operand(values: Any, name: str) -> Any:
    """A Dask or NumPy array with a known shape."""
    array = values if arguments.is_lazy(values) else arguments.as_array(values, name)
    _check_known(array, name)
    return array


def _one_row(array: Any, axes: tuple[int, ...]) -> Array:
    """A stand-in that is sound as logits and as a distribution."""
    row = np.zeros([n if axis in axes else 1 for axis, n in enumerate(array.shape)], array.dtype)
    row.flat[:1] = 1
    return row


def _kept(z: Any, axes: tuple[int, ...]) -> tuple[Any, ...]:
    """The chunks of z, with each class axis reduced to length 1."""
    return tuple((1,) if axis in axes else chunks for axis, chunks in enumerate(z.chunks))


def _with_row_origin(
    function: Callable[..., Any], axes: tuple[int, ...], *blocks: Any, block_info: Any
) -> Any:
    """Call a function on blocks, so that its errors name rows of the whole array."""
    corner = tuple(start for start, _ in block_info[0]["array-location"])
    token = arguments.row_origin.set(arguments.row_shape(corner, axes))
    try:
        return function(*blocks)
    finally:
        arguments.row_origin.reset(token)


def _map(
    function: Callable[..., Any], axes: tuple[int, ...], *arrays: Any, chunks: Any, dtype: Any
) -> Any:
    meta = np.empty((0,) * len(chunks), dtype)
    return da.map_blocks(
        partial(_with_row_origin, function, axes), *arrays, chunks=chunks, meta=meta, dtype=dtype
    )


def _with_mask(function: Callable[..., Any], z: Array, where: Array | None = None) -> Array:
    return function(z, where=where)


def over_rows(
    function: Callable[..., Any], z: Any, axis: Any, where: Any, out: object, **options: Any
) -> Any:
    """`softmax` or `log_softmax` of a Dask array; or, given `keepdims`, `logsumexp`."""
    axes = arguments.class_axes(axis, z.ndim)
    arrays = [z := _whole_rows(z, axes, out)]
    if where is not None:
        where = _operand(where, "where")
        arguments.as_mask(np.broadcast_to(np.ones((), where.dtype), where.shape), z.shape)
        arrays.append(da.broadcast_to(da.asarray(where), z.shape).rechunk(z.chunks))
    reduces, keepdims = "keepdims" in options, options.get("keepdims", True)
    function = partial(
        function, axis=axes, **(options | {"keepdims": True} if reduces else options)
    )
    dtype, chunks = function(_one_row(z, axes)).dtype, _kept(z, axes) if reduces else z.chunks
    result = _map(partial(_with_mask, function), axes, *arrays, chunks=chunks, dtype=dtype)
    return result if keepdims else result.squeeze(axes)


def entropy(function: Callable[..., Any], p: Any, axis: Any, **options: Any) -> Any:
    def block(rows: Array, axis: tuple[int, ...], keepdims: bool, where: None = None) -> Array:
        return np.expand_dims(function(rows, axis, **options), axis)

    return over_rows(block, p, axis, None, None, keepdims=False)


class _Blocks:
    """The loss of one block. Per-row operands arrive with a class axis of length 1."""

    def __init__(self, options: Options, axis: int, classes: int, soft: bool) -> None:
        self.options, self.axis, self.classes, self.soft = options, axis, classes, soft

    def batch(self, y: Array, weights: Array | None = None) -> Batch:
        shape = (*y.shape[: self.axis], self.classes, *y.shape[self.axis + 1 :])
        by_row = None if weights is None else weights.squeeze(self.axis)
        labels = as_labels(y if self.soft else y.squeeze(self.axis))
        return Batch(labels, shape, replace(self.options, sample_weight=by_row))

    def total_weight(self, y: Array, weights: Array | None = None) -> Array:
        return np.full((1,) * y.ndim, self.batch(y, weights).total_weight, float)

    def run(
        self, with_gradient: bool, z: Array, total_weight: Array, *labels: Array
    ) -> tuple[Array, Array | None]:
        gradient = np.empty_like(z, arguments.working_type(z.dtype)) if with_gradient else None
        divisor = self.options.divisor(float(total_weight))
        losses, divisor = self.batch(*labels).run(z, gradient, divisor)
        return np.expand_dims(losses, self.axis).astype(float) / divisor, gradient


def loss(
    z: Any, y: Any, options: Options, with_gradient: bool, out: object = None
) -> tuple[Any, Any]:
    """The loss of a Dask array and, if asked for, its gradient. Both share one pass."""
    axes = options.axes(z.ndim)
    z, y = _whole_rows(z, axes, out), _operand(y, "y")
    soft, kept = is_soft(y, z.shape, axes), _kept(z, axes)
    blocks = _Blocks(replace(options, sample_weight=None), axes[0], z.shape[axes[0]], soft)
    stand_in = np.ones((1,) * z.ndim, y.dtype)
    blocks.batch(_one_row(y, axes) if soft else np.zeros_like(stand_in))
    dtype = arguments.working_type(arguments.as_numbers(_one_row(z, axes), "z").dtype)

    def by_row(array: Any) -> Any:
        # Dask's `expand_dims` reshapes, which can lose an empty chunk.
        return da.asarray(array)[(*[slice(None)] * axes[0], None)].rechunk(kept)

    labels = [da.asarray(y).rechunk(z.chunks) if soft else by_row(y)]
    if options.sample_weight is not None:
        weights, rows = (
            _operand(options.sample_weight, "sample_weight"),
            arguments.row_shape(z.shape, axes),
        )
        if weights.shape != rows:
            raise InputError(f"sample_weight must have shape {rows}; got {weights.shape}.")
        labels.append(by_row(weights))

    # The mean's divisor comes from per-row arrays alone, so no block of logits has to wait for it.
    if soft:
        total_weight = (
            labels[1] if labels[1:] else da.ones(arguments.row_shape(z.shape, axes))
        ).sum(dtype=float)
    else:
        singles = tuple((1,) * count for count in z.numblocks)
        total_weight = _map(blocks.total_weight, axes, *labels, chunks=singles, dtype=float).sum()

    pairs = _map(
        partial(blocks.run, with_gradient),
        axes,
        z,
        total_weight,
        *labels,
        chunks=z.chunks,
        dtype=dtype,
    )
    losses = pairs.map_blocks(operator.getitem, 0, chunks=kept, meta=np.empty((0,) * z.ndim))
    gradient = pairs.map_blocks(operator.getitem, 1, meta=np.empty((0,) * z.ndim, dtype))
    return (losses.squeeze(axes) if options.reduction == "none" else losses.sum()).astype(
        dtype
    ), gradient
