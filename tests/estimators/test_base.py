"""What the estimators share."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils.estimator_checks import estimator_checks_generator

import steadymax as smx

X, Y = load_wine(return_X_y=True)
NAMES = np.array(["正常", "None", "bad"], object)
KINDS = [
    smx.SoftmaxRegression(),
    smx.SoftmaxRegression("auto"),
    smx.PrototypeClassifier(),
    smx.SoftmaxMLP(),
]


@pytest.fixture(params=KINDS, ids=repr)
def estimator(request):
    return clone(request.param)


@pytest.mark.parametrize(
    ("kind", "check"),
    [
        pytest.param(instance, check, id=f"{instance}-{check.func.__name__}")
        for kind in KINDS
        for instance, check in estimator_checks_generator(kind)
        # Runs only when SciPy is started in its array API mode.
        if check.func.__name__ != "check_array_api_input"
    ],
)
def test_scikit_learns_checks(kind, check):
    check(kind)


def test_frames_and_text_labels(estimator, tmp_path):
    frame = pd.DataFrame(X, columns=list("abcdefghijklm"))
    estimator.fit(frame, pd.Series(NAMES[Y], dtype="category"))
    assert estimator.score(frame, NAMES[Y]) > 0.97
    model = smx.load(estimator.model_.save(tmp_path))
    assert (model.features, model.classes) == (list(frame), sorted(NAMES))
    assert model.predict_proba(X).tobytes() == estimator.predict_proba(frame).tobytes()
    copy = pickle.loads(pickle.dumps(estimator))
    assert copy.predict_proba(frame).tobytes() == estimator.predict_proba(frame).tobytes()
    with pytest.raises(smx.InputError, match="same order"):
        estimator.predict(frame.iloc[:, ::-1])


def test_grid_search_over_a_pipeline(estimator):
    pipeline = make_pipeline(PolynomialFeatures(), estimator)
    grid = {"polynomialfeatures__degree": [1, 2]}
    search = GridSearchCV(pipeline, grid, scoring="neg_log_loss", cv=3, error_score="raise")
    assert search.fit(X, NAMES[Y]).best_score_ > -0.3


def test_type_and_layout_do_not_change_the_model(estimator):
    whole = np.round(X * 10)
    variants = whole, np.asfortranarray(whole), whole.astype(np.float32), whole.astype(int)
    assert len({estimator.fit(rows, Y).model_.checksum for rows in variants}) == 1


@pytest.mark.parametrize("size", [1e-38, 1e-20, 1e20, 1e38])
def test_units_do_not_matter(estimator, size):
    rows = (X - X.min(axis=0)) / np.ptp(X, axis=0) * 6 - 3
    expected = estimator.fit(rows, Y).predict_proba(rows)
    found = estimator.fit(rows * size, Y).predict_proba(rows * size)
    assert abs(found - expected).mean() < 0.01


def test_rows_without_weight_do_not_count(estimator):
    rows, weights = np.vstack([X, np.full((20, 13), 1e30)]), np.repeat([1, 0], [len(X), 20])
    found = estimator.fit(rows, np.append(Y, [0] * 20), weights).predict(X)
    assert (found == Y).mean() > 0.97


@pytest.mark.parametrize("rows", [[[0], [1]], [[0, 5], [1, 5], [1, 5]], [[0], [1], [2], [3]]])
def test_tiny_tables(estimator, rows):
    labels = ["a" if row[0] < max(rows)[0] / 2 else "b" for row in rows]
    assert estimator.fit(rows, labels).predict(rows).tolist() == labels


def test_constant_columns_alone_give_even_odds(estimator):
    found = estimator.fit(np.ones((100, 3)), [0, 1] * 50).predict_proba([[1, 2, 3]])
    np.testing.assert_allclose(found, 0.5, atol=1e-3)


def changed(row, column, value):
    rows = X.copy()
    rows[row, column] = value
    return rows


@pytest.mark.parametrize(
    ("rows", "labels", "message"),
    [
        (changed(5, 2, np.nan), Y, "'x2' holds NaN"),
        (changed(5, 3, 1e39), Y, "'x3' .* too large for float32"),
        (changed(slice(None), 1, 1.7e9 + Y), Y, "'x1' .* Subtract 1700000000"),
        (pd.DataFrame({"island": NAMES[Y]}), Y, "steadymax.train"),
        (X, Y * 0, "one class"),
        (X, Y[1:], "178 rows"),
        (X, np.where(Y == 1, None, NAMES[Y]), "row 59 is None"),
        (X, np.where(Y == 1, np.nan, Y), "row 59"),
        (X, Y / 3, "continuous"),
    ],
)
def test_bad_input_is_named_and_leaves_no_stale_model(estimator, rows, labels, message):
    estimator.fit(X, Y)
    with pytest.raises(smx.InputError, match=message):
        estimator.fit(rows, labels)
    with pytest.raises(NotFittedError):
        estimator.predict(X)


def test_gaps_are_refused_by_the_estimator_and_filled_by_its_model(estimator):
    with pytest.raises(smx.InputError, match="NaN"):
        estimator.fit(X, Y).predict(changed(0, 0, np.nan))
    expected = estimator.predict_proba(changed(0, 0, X[:, 0].mean()))
    np.testing.assert_allclose(
        estimator.model_.predict_proba(changed(0, 0, np.nan)), expected, 1e-4
    )


def test_a_dask_frame_of_unknown_length_gets_logarithms_and_a_score():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(90, 2)), columns=["a", "b"])
    labels = (frame["a"] + random.normal(size=90) > 0).astype(int)
    estimator = smx.SoftmaxRegression().fit(frame, labels)
    lazy, lazy_labels = dd.from_pandas(frame, npartitions=3), dd.from_pandas(labels, npartitions=3)
    logarithms = estimator.predict_log_proba(lazy).compute()
    np.testing.assert_array_equal(logarithms, estimator.predict_log_proba(frame))
    assert estimator.score(lazy, lazy_labels) == np.mean(estimator.predict(frame) == labels)


@pytest.mark.parametrize("wild", [False, True])
def test_strict_floating_point_settings_do_not_stop_a_fit(estimator, wild):
    rows = X.copy() if wild else X * 1e-36
    rows[3, 0] = 3e38 if wild else 0
    wanted = clone(estimator).fit(rows, Y).predict_proba(rows)
    with np.errstate(all="raise"):
        estimator.fit(rows, Y)
        if hasattr(estimator, "partial_fit"):
            clone(estimator).partial_fit(rows, Y, classes=[0, 1, 2])
    np.testing.assert_array_equal(estimator.predict_proba(rows), wanted)
