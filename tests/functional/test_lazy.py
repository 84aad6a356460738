import dask
import dask.array as da
import numpy as np
import pytest
from dask.distributed import Client

import steadymax as smx

GENERATOR = np.random.default_rng(0)
Z = GENERATOR.normal(0, 3, (50, 6)).astype(np.float32)
Y = GENERATOR.integers(6, size=50)
any_chunks = pytest.mark.parametrize("chunks", [(16, 6), (16, 4)], ids=str)


@any_chunks
@pytest.mark.parametrize("function", [smx.softmax, smx.log_softmax, smx.logsumexp])
@pytest.mark.parametrize(
    "options",
    [{}, {"axis": 0}, {"axis": None, "dtype": float}, {"temperature": 2, "where": Z[0] > 0}],
)
def test_the_same_bits_as_numpy(function, options, chunks):
    lazy, expected = function(da.from_array(Z, chunks), **options), function(Z, **options)
    assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
    assert lazy.compute().tobytes() == expected.tobytes()


@any_chunks
@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize(
    ("y", "options"),
    [
        (Y, {}),
        # The first block has no row that counts.
        (np.where(np.arange(50) < 20, -1, Y), {"ignore_index": -1, "class_weight": np.arange(6)}),
        (Y, {"sample_weight": np.arange(50), "class_weight": np.arange(6), "label_smoothing": 0.1}),
        (smx.one_hot(Y, 6), {"class_weight": np.arange(6)}),
        (smx.one_hot(Y, 6), {"sample_weight": np.arange(50)}),
    ],
)
def test_the_loss_equals_numpys(y, options, reduction, chunks):
    expected = smx.cross_entropy_with_gradient(Z, y, reduction=reduction, **options)
    z, y = da.from_array(Z, chunks), da.from_array(y, 7)
    fused = smx.cross_entropy_with_gradient(z, y, reduction=reduction, **options)
    loss, gradient, alone = dask.compute(
        *fused, smx.cross_entropy(z, y, reduction=reduction, **options)
    )
    np.testing.assert_array_equal(gradient, expected[1], strict=True)
    np.testing.assert_allclose(loss, expected[0], rtol=1.2e-7, strict=True)
    assert (alone == loss).all()


@any_chunks
def test_entropy(chunks):
    lazy = smx.entropy(smx.softmax(da.from_array(Z, chunks)), base=2)
    assert lazy.compute().tobytes() == smx.entropy(smx.softmax(Z), base=2).tobytes()


def test_classes_may_come_first():
    loss = smx.cross_entropy(da.from_array(Z.T, 4), Y, axis=0, reduction="none")
    assert (loss.compute() == smx.cross_entropy(Z, Y, reduction="none")).all()


def test_nothing_is_computed_until_asked():
    z = da.from_array(Z, 16).map_blocks(lambda block: 1 // 0, meta=Z[:0, :0])
    for lazy in (smx.softmax(z), smx.logsumexp(z), *smx.cross_entropy_with_gradient(z, Y)):
        with pytest.raises(ZeroDivisionError):
            lazy.compute()


@any_chunks
def test_errors_name_the_row_in_the_whole_array(chunks):
    spoiled = np.arange(50) == 37
    z, bad_z = (da.from_array(x, chunks) for x in (Z, np.where(spoiled[:, None], np.nan, Z)))
    for lazy, message in [
        (smx.softmax(bad_z), "row 37 of z"),
        (smx.logsumexp(bad_z.T, axis=0), "row 37 of z"),
        (smx.cross_entropy(bad_z, Y), "row 37 of z"),
        (smx.cross_entropy(z, Y + 9 * spoiled), "row 37 of y"),
        (smx.cross_entropy(z, Y * 0, ignore_index=0), "No row counts"),
    ]:
        with pytest.raises(smx.InputError, match=message):
            lazy.compute()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda z: smx.softmax(z, temperature=0), "positive"),
        (lambda z: smx.softmax(z, out=Z), "lazy result"),
        (lambda z: smx.softmax(z, where=[True] * 5), "does not fit"),
        (lambda z: smx.softmax(z[z[:, 0] > 0]), "compute_chunk_sizes"),
        (lambda z: smx.cross_entropy(z, Y[1:]), "shape"),
        (lambda z: smx.cross_entropy(z, Y.astype(str)), "text"),
        (lambda z: smx.cross_entropy(z, Y, class_weight=[1]), "shape"),
        (lambda z: smx.cross_entropy(z, Y, sample_weight=[1]), "shape"),
    ],
)
def test_bad_options_raise_at_once(call, message):
    with pytest.raises(smx.InputError, match=message):
        call(da.from_array(Z, 16))


def test_on_a_worker_process():
    z = da.from_array(Z, 16)
    with Client(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None):
        p, (_, gradient) = dask.compute(smx.softmax(z), smx.cross_entropy_with_gradient(z, Y))
    assert (p == smx.softmax(Z)).all()
    assert (gradient == smx.cross_entropy_with_gradient(Z, Y)[1]).all()


def test_one_label_among_empty_chunks():
    z = np.arange(8.0)[:, None]
    found = smx.cross_entropy(da.from_array(z), da.from_array(np.array([2]), ((0, 1, 0),)), axis=0)
    assert found.compute() == pytest.approx(smx.cross_entropy(z, [2], axis=0))
