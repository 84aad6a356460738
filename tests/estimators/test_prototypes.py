import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.datasets import load_digits, load_iris, load_wine
from sklearn.exceptions import NotFittedError
from sklearn.neighbors import NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import steadymax as smx

X, Y = load_wine(return_X_y=True)
DISTANCES = ["euclidean", "cosine", "covariance"]


def means_of(rows, labels):
    return np.array([rows[labels == k].mean(axis=0) for k in np.unique(labels)])


def first_rows(labels, count):
    return np.concatenate([np.flatnonzero(labels == k)[:count] for k in np.unique(labels)])


def assert_follows(fitted, rows, squared):
    expected = softmax(-squared / fitted.temperature_, axis=1)
    np.testing.assert_allclose(fitted.predict_proba(rows), expected, atol=1e-4)


@pytest.mark.parametrize("scale", [True, False])
def test_euclidean_and_cosine_logits_are_squared_distances(scale):
    rows = (X - X.mean(axis=0)) / X.std(axis=0) ** scale
    fitted = smx.PrototypeClassifier("euclidean", scale=scale).fit(X, Y)
    assert_follows(fitted, X, cdist(rows, means_of(rows, Y), "sqeuclidean"))
    np.testing.assert_allclose(fitted.prototypes_, means_of(X, Y), rtol=1e-6)
    fitted.set_params(distance="cosine").fit(X, Y)
    assert_follows(fitted, X, 2 * cdist(rows, means_of(rows, Y), "cosine"))


@pytest.mark.parametrize("count", [3, 40])
def test_covariance_logits_are_mahalanobis_distances(count):
    kept = first_rows(Y, count)
    rows = X / X.std(axis=0)
    means = means_of(rows[kept], Y[kept])
    residuals = rows[kept] - means[Y[kept]]
    pooled = residuals.T @ residuals / (len(kept) - 3)
    shrunk = 0.7 * pooled + 0.3 * np.trace(pooled) / 13 * np.eye(13)
    fitted = smx.PrototypeClassifier("covariance", shrinkage=0.3, scale=False)
    squared = cdist(rows, means, "mahalanobis", VI=np.linalg.inv(shrunk)) ** 2
    assert_follows(fitted.fit(rows[kept], Y[kept]), rows, squared)


def test_one_row_a_class_takes_the_stated_temperature():
    fitted = smx.PrototypeClassifier("euclidean", scale=False).fit([[0], [2], [5]], list("abc"))
    assert fitted.temperature_ == pytest.approx(4)
    assert fitted.predict([[0.9], [1.1], [4]]).tolist() == list("abc")


@pytest.mark.filterwarnings("ignore:.*zero standard deviation")
@pytest.mark.parametrize("load", [load_digits, load_iris])
def test_five_rows_a_class_beat_standardised_centroids_with_honest_confidence(load):
    rows, labels = load(return_X_y=True)
    errors = []
    for seed in range(5):
        order = np.random.default_rng(seed).permutation(len(labels))
        kept = order[first_rows(labels[order], 5)]
        ours = smx.PrototypeClassifier().fit(rows[kept], labels[kept])
        peer = make_pipeline(StandardScaler(), NearestCentroid()).fit(rows[kept], labels[kept])
        errors.append([1 - ours.score(rows, labels), 1 - peer.score(rows, labels)])
        confidence = ours.predict_proba(rows).max(axis=1).mean()
        assert confidence == pytest.approx(1 - errors[-1][0], abs=0.12)
    assert np.less(*np.mean(errors, axis=0))


def test_auto_takes_cosine_when_only_directions_tell():
    generator = np.random.default_rng(0)
    labels = np.arange(120) % 12
    rows = generator.normal(size=(12, 30))[labels] + generator.normal(size=(120, 30)) / 2
    rows *= np.exp(generator.uniform(-1.5, 1, (120, 1)))
    assert smx.PrototypeClassifier().fit(rows, labels).distance_ == "cosine"


@pytest.mark.parametrize("distance", DISTANCES)
def test_an_added_class_gives_the_model_of_one_fit(distance):
    names = np.array(["c", "d", "a long name"])[Y]
    whole = smx.PrototypeClassifier(distance).fit(X, names)
    grown = smx.PrototypeClassifier(distance).fit(X[Y < 2], names[Y < 2].astype("U1"))
    grown.add_class("a long name", X[Y == 2])
    assert grown.classes_.tolist() == whole.classes_.tolist()
    np.testing.assert_allclose(grown.predict_proba(X), whole.predict_proba(X), atol=1e-5)


def test_partial_fit_over_rows_sorted_by_class():
    generator = np.random.default_rng(0)
    labels = np.repeat([7, 3, 5], 4000)
    rows = generator.normal(size=(12_000, 6)) + labels[:, None] / 3
    streamed = smx.PrototypeClassifier().partial_fit(rows[:2500], labels[:2500])
    with pytest.raises(NotFittedError):
        streamed.predict(rows)
    for start in range(2500, 12_000, 2500):
        streamed.partial_fit(rows[start : start + 2500], labels[start : start + 2500])
    expected = smx.PrototypeClassifier().fit(rows, labels).predict_proba(rows)
    np.testing.assert_allclose(streamed.predict_proba(rows), expected, atol=1e-5)


def test_a_class_named_in_advance_has_no_probability():
    fitted = smx.PrototypeClassifier().partial_fit(X[Y > 0], Y[Y > 0], classes=[0, 1, 2])
    assert not fitted.predict_proba(X)[:, 0].any()
    assert fitted.partial_fit(X[Y == 0], Y[Y == 0]).score(X, Y) > 0.97


def test_class_weights_multiply_the_odds():
    plain = smx.PrototypeClassifier().fit(X, Y).predict_proba(X) * [1, 5, 1]
    found = smx.PrototypeClassifier(class_weight={1: 5}).fit(X, Y).predict_proba(X)
    np.testing.assert_allclose(found, plain / plain.sum(axis=1, keepdims=True), atol=1e-5)


def test_refused_rows_leave_the_model_as_it_was():
    fitted = smx.PrototypeClassifier().fit(X, Y)
    before = fitted.model_
    for label, rows, message in [(1, X, "already"), ("x", X, "all text"), (3, X * np.nan, "NaN")]:
        with pytest.raises(smx.InputError, match=message):
            fitted.add_class(label, rows)
    assert fitted.model_ is before
    assert fitted.classes_.tolist() == [0, 1, 2]


@pytest.mark.parametrize("shrinkage", ["auto", 1e-3, 1e-30, 1])
@pytest.mark.parametrize("rows", [12, 900])
def test_copied_and_constant_columns_leave_the_covariance_invertible(rows, shrinkage):
    labels = np.arange(rows) % 3
    column = np.random.default_rng(0).normal(size=(rows, 1)) + 20 * labels[:, None]
    table = np.hstack([np.tile(column, 60), np.ones((rows, 1))])
    fitted = smx.PrototypeClassifier("covariance", shrinkage=shrinkage).fit(table, labels)
    assert fitted.score(table, labels) == 1


def test_the_kept_rows_are_not_the_callers_own():
    rows = X.astype(np.float32)
    fitted = smx.PrototypeClassifier().fit(rows[::2].copy(), Y[::2]).partial_fit(rows, Y)
    reused = rows[::2].copy()
    other = smx.PrototypeClassifier().fit(reused, Y[::2])
    reused[:] = 0
    np.testing.assert_array_equal(
        other.partial_fit(rows, Y).predict_proba(X), fitted.predict_proba(X)
    )
