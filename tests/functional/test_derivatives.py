import numpy as np
import pytest

import steadymax as smx

GENERATOR = np.random.default_rng(0)
Z, Y = GENERATOR.normal(size=(6, 4)), np.array([0, 1, 2, 3, 0, 1])


@pytest.mark.parametrize("shape", [(6, 4), (3, 70)], ids=str)
def test_the_vjp_is_the_jacobian_product_and_the_true_gradient(shape):
    z, upstream = np.random.default_rng(1).normal(size=(2, *shape))
    p = smx.softmax(z)
    product = np.einsum("ri,rij->rj", upstream, smx.softmax_jacobian(p))
    np.testing.assert_allclose(smx.softmax_vjp(p, upstream), product, atol=1e-15)
    np.testing.assert_allclose(smx.softmax_vjp(p.T, upstream.T, axis=0), product.T, atol=1e-15)
    assert smx.check_gradient(lambda x: (smx.softmax(x) * upstream).sum(), z, product)


def test_a_class_with_no_probability_ignores_an_infinite_upstream():
    assert smx.softmax_vjp([0.5, 0, 0.5], [1, -np.inf, 3]).tolist() == [-0.5, 0, 0.5]


def test_the_jacobian_keeps_its_digits_when_saturated():
    jacobian = smx.softmax_jacobian(smx.softmax([0, -50]))
    np.testing.assert_allclose(jacobian, np.array([[1, -1], [-1, 1]]) * np.exp(-50), rtol=1e-14)


def test_check_gradient_passes_the_fused_gradient_and_names_a_wrong_entry():
    def fused(z):
        return smx.cross_entropy_with_gradient(z, Y, label_smoothing=0.1, class_weight=[1, 2, 3, 4])

    assert smx.check_gradient(fused, Z.astype(np.float32))
    for damage in (1.001, np.nan):
        gradient = fused(Z)[1]
        gradient[4, 2] *= damage
        check = smx.check_gradient(fused, Z, gradient)
        assert not check
        assert check.index == (4, 2)
        assert "FAILED. The worst entry is [4, 2]" in str(check)


def test_check_gradient_makes_one_call_an_entry_and_reports_a_central_difference():
    calls = []

    def loss(x):
        calls.append(x)
        return np.exp(x).sum()

    check = smx.check_gradient(loss, Z, np.exp(Z))
    assert len(calls) == Z.size + 4
    assert check.error < 1e-7  # A forward difference is off by 5e-6.


@pytest.mark.parametrize("sharpness", [1, 30, 300])
@pytest.mark.parametrize("damage", [0, 0.7e-4, -0.7e-4, 1.3e-4, -1.3e-4])
def test_check_gradient_draws_its_line_at_the_tolerance(damage, sharpness):
    x = np.asfortranarray(Z) / sharpness / 4
    gradient = sharpness * np.exp(sharpness * x)
    gradient[1, 2] *= 1 + damage
    check = smx.check_gradient(lambda x: np.exp(sharpness * x).sum(), x, gradient)
    assert check.passed == (abs(damage) < 1e-4)
    assert check.passed or check.index == (1, 2)


@pytest.mark.parametrize("dtype", [float, np.float32, np.float16, bool, np.int8, ">i4", object])
def test_one_hot_in_any_type(dtype):
    expected = np.eye(4, dtype=dtype)[Y.reshape(2, 3).T]
    found = smx.one_hot(Y.reshape(2, 3).T, 4, dtype=dtype)
    np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize(
    "call",
    [
        smx.entropy,
        smx.softmax_jacobian,
        lambda p: smx.softmax_vjp(p, p),
        lambda p: smx.cross_entropy([[1, 2, 3]], p),
        lambda p: smx.gradient_from_probabilities(p, [0]),
        lambda p: smx.calibration_error(p, [0]),
        lambda p: smx.find_label_errors(p, [0]),
    ],
)
def test_every_function_allows_a_sum_the_same_error(call):
    call([[0.33, 0.33, 0.321]])
    with pytest.raises(smx.InputError, match=r"sums to 0\.979"):
        call([[0.33, 0.33, 0.319]])


def test_check_gradient_is_not_misled_by_a_nearby_kink():
    assert smx.check_gradient(lambda x: np.maximum(x, 0).sum(), [3e-6, -3e-6], [1, 0])


@pytest.mark.parametrize(("size", "offset", "step"), [(1e11, 0, 1e6), (1, 1e11, 1)])
def test_check_gradient_refuses_a_step_that_rounding_swallows(size, offset, step):
    def loss(x):
        return (x**2).sum() + offset

    x = np.array([1.0, -2.0]) * size
    with pytest.raises(smx.InputError, match="larger step"):
        smx.check_gradient(loss, x, 3 * x)
    assert smx.check_gradient(loss, x, 2 * x, step=step)
    assert not smx.check_gradient(loss, x, 3 * x, step=step)


def test_check_gradient_at_a_minimum_and_with_a_forgotten_mean():
    assert smx.check_gradient(lambda x: 5 + (x**2).sum(), np.zeros(3), lambda x: 2 * x)
    assert not smx.check_gradient(
        lambda z: smx.cross_entropy(z, Y), Z, smx.softmax(Z) - smx.one_hot(Y, 4)
    )


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("y", [Y, smx.one_hot(Y, 4), GENERATOR.dirichlet(np.ones(4), 6)])
def test_the_steps_equal_the_fused_loss(y, reduction):
    loss, gradient = smx.cross_entropy_with_gradient(Z, y, reduction=reduction)
    p = smx.softmax(Z)
    np.testing.assert_allclose(
        smx.cross_entropy_from_probabilities(p, y, reduction=reduction), loss
    )
    np.testing.assert_allclose(smx.gradient_from_probabilities(p, y, reduction=reduction), gradient)


def test_the_loss_from_probabilities_is_not_capped():
    loss = smx.cross_entropy_from_probabilities
    assert loss([[0.9, 0.1], [0.2, 0.8]], [0, 1]) == pytest.approx(0.164252033486018, 1e-14)
    assert loss([[1, 0], [1, 0]], [0, 1], reduction="none").tolist() == [0, np.inf]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: smx.softmax_vjp(Z, Z), "no distribution"),
        (lambda: smx.softmax_vjp([1], [1, 2]), "shape"),
        (lambda: smx.softmax_jacobian(Z), "no distribution"),
        (lambda: smx.gradient_from_probabilities(Z, Y), "no distribution"),
        (lambda: smx.one_hot([0, -1], 3), "from 0 to 2"),
        (lambda: smx.check_gradient(np.sum, Z), "Give gradient"),
        (lambda: smx.check_gradient(np.sum, Z, Z.T), "one shape"),
        (lambda: smx.check_gradient(np.exp, Z, Z), "one float64 loss"),
    ],
)
def test_bad_arguments_are_explained(call, message):
    with pytest.raises(smx.InputError, match=message):
        call()
