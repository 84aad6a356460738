import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import steadymax as smx
from steadymax.arithmetic import reference


@pytest.mark.parametrize("shape", [(50, 3), (4, 300)], ids=str)
def test_entropy_agrees_with_scipy_and_has_the_bits_of_the_reference(shape):
    p = np.random.default_rng(0).dirichlet(np.full(shape[1], 0.05), shape[0]).astype(np.float32)
    np.testing.assert_allclose(
        smx.entropy(p, base=2), scipy.stats.entropy(p, base=2, axis=1), atol=1e-5
    )
    assert smx.entropy(p).tobytes() == reference.entropy(p).tobytes()
    assert smx.entropy(p.T.copy(), axis=0).tobytes() == reference.entropy(p).tobytes()


def test_entropy_at_the_edges():
    assert str(smx.entropy([0, 1, 0])) == "0.0"
    assert smx.entropy([0.25] * 4, base=2) == 2
    assert np.isnan(smx.entropy([[np.nan, 1], [1, 0]], invalid="nan")).tolist() == [True, False]


@given(st.data())
def test_top_k_equals_a_stable_sort(data):
    values = data.draw(arrays(np.uint8, array_shapes(max_side=9), elements=st.integers(0, 3)))
    axis = data.draw(st.integers(-values.ndim, values.ndim - 1))
    k = data.draw(st.integers(1, values.shape[axis]))
    expected = np.argsort(-values.astype(int), axis, kind="stable").take(range(k), axis)
    found, indices = smx.top_k(values, k, axis=axis)
    np.testing.assert_array_equal(indices, expected, strict=True)
    np.testing.assert_array_equal(found, np.take_along_axis(values, expected, axis), strict=True)


@pytest.mark.parametrize("levels", [3, 200, 10**9])
@pytest.mark.parametrize(("classes", "k"), [(24, 5), (25, 1), (60, 7), (60, 60), (400, 3)])
def test_rankings_of_long_rows_on_threads_equal_a_stable_sort(classes, k, levels):
    counts = np.random.default_rng(0).integers(levels, size=(1500, classes))
    p = (counts / counts.sum(axis=1, keepdims=True)).astype(np.float32)
    order = np.argsort(-p, axis=1, kind="stable")
    places = order.argsort(axis=1)
    assert (smx.top_k(p, k).indices == order[:, :k]).all()
    cutoff = np.median(p.max(axis=1))
    for found, kept in [
        (smx.keep_top_k(p, k), places < k),
        (smx.keep_above(p, cutoff), (p > cutoff) | (places == 0)),
    ]:
        np.testing.assert_allclose(found, p * kept / (p * kept).sum(axis=1, keepdims=True), 1e-6)


def test_top_k_gives_names():
    best = smx.top_k([[0.2, 0.5, 0.3]], 2, classes=["ok", "裂纹", "worn"])
    assert best.classes.tolist() == [["裂纹", "worn"]]


def test_output_forms():
    p = [[0.25, 0.5, 0.25], [0.375, 0.25, 0.375]]
    np.testing.assert_allclose(smx.keep_top_k(p, 2), [[1 / 3, 2 / 3, 0], [0.5, 0, 0.5]])
    assert smx.keep_above(p, 0.25).tolist() == [[0, 1, 0], [0.5, 0, 0.5]]
    assert smx.keep_above(np.transpose(p), 0.9, axis=0).T.tolist() == [[0, 1, 0], [1, 0, 0]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: smx.entropy([[1, 0], [3, 4]]), "row 1 of p: it sums to 7"),
        (lambda: smx.entropy([1.5, -0.5]), "negative"),
        (lambda: smx.entropy([1], base=1), "base"),
        (lambda: smx.top_k([1, 2], 3), "from 1 to"),
        (lambda: smx.top_k([1, 2], 1.0), "whole number"),
        (lambda: smx.top_k([[1, 2], [np.nan, 3]], 1), "row 1 of p"),
        (lambda: smx.top_k([1, 2], 1, classes=["a"]), "2 names"),
        (lambda: smx.keep_top_k([1, 2], 1), "no distribution"),
        (lambda: smx.keep_above([1, 0], 2), "cutoff"),
    ],
)
def test_bad_arguments_are_explained(call, message):
    with pytest.raises(smx.InputError, match=message):
        call()
