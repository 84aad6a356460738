"""The functions that take plain arrays from anyone's model."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from scipy.stats import binom
from sklearn.datasets import load_digits, load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict, train_test_split
from sklearn.preprocessing import scale

import steadymax as smx


def calibrated_logits(rows, classes, separation, seed=0):
    random = np.random.default_rng(seed)
    y = random.integers(classes, size=rows)
    return separation * (random.normal(size=(rows, classes)) + separation * np.eye(classes)[y]), y


def loss(z, y, temperature=1.0):
    return -log_softmax(np.divide(z, temperature), axis=1)[np.arange(len(y)), y].mean()


@pytest.mark.parametrize("smooth", [True, False])
def test_temperature_of_the_known_case(smooth):
    found = smx.fit_temperature([[4, 0]] * 4, [0, 0, 0, 1], smooth=smooth)
    assert found == pytest.approx(4 / math.log(3), rel=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("factor", [0.01, 0.5, 3, 300])
@pytest.mark.parametrize("classes", [2, 300])
def test_temperature_is_the_optimum(classes, factor, dtype):
    z, y = calibrated_logits(500, classes, 2)
    best = minimize_scalar(lambda t: loss(z, y, math.exp(t)), bracket=(-1, 1)).x
    found = smx.fit_temperature((z * factor).astype(dtype), y)
    assert found == pytest.approx(factor * math.exp(best), rel=1e-4)


def test_temperature_does_not_collapse_on_splits_of_wine_without_errors():
    X, y = load_wine(return_X_y=True)
    faultless = []
    for seed in range(20):
        train, held, y_train, y_held = train_test_split(
            scale(X), y, test_size=0.2, random_state=seed
        )
        z = LogisticRegression().fit(train, y_train).decision_function(held)
        if (z.argmax(axis=1) == y_held).all():
            faultless.append(
                (smx.fit_temperature(z, y_held), smx.fit_temperature(z, y_held, smooth=False))
            )
    assert len(faultless) > 5
    assert all(plain < 0.1 and 0.3 < smoothed <= 1 for smoothed, plain in faultless)


@pytest.mark.parametrize(("rows", "classes"), [(3000, 7), (100, 200)])
def test_smoothing_costs_a_near_perfect_model_nothing(rows, classes):
    assert smx.fit_temperature(*calibrated_logits(rows, classes, 7)) == 1


def test_a_few_wrong_rows_do_not_flatten_the_probabilities():
    assert 1 < smx.fit_temperature([[4, 0]] * 2, [1, 1]) < 10


def test_infinite_logits_are_ruled_out_classes():
    found = smx.fit_temperature([[4, -np.inf, 0]] * 4 + [[np.inf, 0, 0]], [0, 0, 0, 2, 0])
    assert found == pytest.approx(4 / math.log(3), rel=1e-5)
    with pytest.raises(smx.InputError, match="Row 1 of z holds only -inf"):
        smx.fit_temperature([[0, 1], [-np.inf, -np.inf]], [0, 0])


@settings(max_examples=300, deadline=None, derandomize=True)
@given(
    arrays(
        np.float32,
        (6, 3),
        elements=st.floats(-50, 50, width=32) | st.floats(-(2.0**127), 2.0**127, width=32),
    ),
    arrays(np.int8, 6, elements=st.integers(0, 2)),
)
def test_temperature_is_bounded_and_the_loss_never_rises(z, y):
    before = z.copy()
    temperature = smx.fit_temperature(z, y)
    assert np.array_equal(z, before)
    assert 1e-3 <= temperature <= 1e3
    gaps = z.astype(float) - z.max(axis=1, keepdims=True)
    assert loss(gaps, y, temperature) <= loss(gaps, y) * (1 + 1e-6) + 1e-12


def test_conformal_ranks_are_exact():
    assert smx.conformal_threshold(np.arange(1, 20) / 20, 0.9) == 0.9
    assert smx.conformal_threshold(np.arange(1, 20) / 20, np.float32(0.1)) == 0.1
    # In floating point 0.56 × 25 is above 14.
    assert smx.conformal_threshold(np.arange(24, 0, -1), 0.56) == 14
    assert smx.conformal_threshold(np.arange(9), 0.9) == 8


@pytest.mark.parametrize("rows", [0, 5, 8])
def test_too_few_conformal_scores_give_infinity(rows):
    assert smx.conformal_threshold(np.arange(rows), 0.9) == math.inf


def test_review_threshold_keeps_its_promise_without_calibration():
    """A score of s is wrong with chance (1 - s) / 2, so the error above t is (1 - t) / 4."""
    random = np.random.default_rng(0)
    errors = []
    for scores in random.random((400, 1000)):
        correct = random.random(1000) > (1 - scores) / 2
        errors.append(max(1 - smx.review_threshold(scores, correct, 0.1), 0) / 4)
    assert 0.02 < np.mean(np.array(errors) > 0.1) <= 0.1
    assert np.mean(errors) > 0.05


@pytest.mark.parametrize("seed", range(40))
def test_review_threshold_equals_making_every_test_in_turn(seed):
    random = np.random.default_rng(seed)
    rows, limit = random.integers(150, 600), random.uniform(0.1, 0.3)
    scores = random.random(rows).round(random.integers(1, 4))
    wrong = random.random(rows) < (1 - scores) * random.random() * 0.7
    fewest = 1.5 * math.log(0.025) / math.log1p(-limit)
    starts = list(np.geomspace(fewest, max(rows / 3, fewest), 4) - 1e-9)
    expected, held = math.inf, 0
    for threshold in np.unique(scores)[::-1]:
        accepted = scores >= threshold
        while starts and starts[0] <= accepted.sum():
            held, starts = held + 0.025, starts[1:]
        if held and binom.cdf(wrong[accepted].sum(), accepted.sum(), limit) <= held:
            expected = threshold
        else:
            held = 0
    assert smx.review_threshold(scores, ~wrong, limit) == expected


def test_review_threshold_needs_enough_rows():
    assert smx.review_threshold(np.linspace(0.5, 1, 45), [True] * 45, 0.05) == 0.5
    assert smx.review_threshold(np.linspace(0.5, 1, 44), [True] * 44, 0.05) == math.inf
    assert smx.review_threshold([], [], 0.05) == math.inf


def test_review_threshold_never_splits_a_tie():
    confidence, correct = np.repeat([0.9, 0.8], 200), np.arange(400) < 300
    assert smx.review_threshold(confidence, correct, 0.05) == 0.9


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: smx.review_threshold([0.9], [True, False], 0.1), "1 rows but correct has 2"),
        (lambda: smx.review_threshold([0.9], [2], 0.1), "True or False"),
        (lambda: smx.review_threshold([[0.9, 0.1]], [1], 0.1), "one value for each row"),
        (lambda: smx.review_threshold([0.9], [1], 5), "write 5% as 0.05"),
        (lambda: smx.conformal_threshold([0.1, np.nan], 0.5), "Row 1 of scores"),
        (lambda: smx.conformal_threshold([0.1], 1), "below 1"),
        (lambda: smx.fit_temperature([[1.0], [2.0]], [0, 0]), "at least two classes"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises(smx.InputError, match=message):
        call()


@pytest.mark.parametrize("share", [0, 0.02, 0.1])
def test_planted_label_errors_are_found(share):
    X, y = load_digits(return_X_y=True)
    random = np.random.default_rng(0)
    order = random.permutation(len(y))
    planted = np.arange(len(y)) < share * len(y)
    labels = (y[order] + planted * random.integers(1, 10, size=len(y))) % 10
    p = cross_val_predict(
        LogisticRegression(tol=1e-3), X[order] / 16, labels, method="predict_proba"
    )
    found = smx.find_label_errors(p, labels)
    if share:
        assert 2 * planted[found].sum() / (len(found) + planted.sum()) > 0.85
        assert planted[found[:10]].all()
    else:
        assert len(found) < 9


def test_a_model_that_is_merely_unsure_accuses_few_labels():
    z, y = calibrated_logits(5000, 3, 1)
    assert np.mean(z.argmax(axis=1) != y) > 0.3
    assert len(smx.find_label_errors(softmax(z, axis=1), y)) < 100


def test_label_errors_in_tiny_and_tied_inputs():
    assert list(smx.find_label_errors(np.eye(2)[[0, 0, 1, 1, 1]], [0, 0, 1, 0, 1])) == [3]
    assert list(smx.find_label_errors([[0.5, 0.5]], [1])) == []
