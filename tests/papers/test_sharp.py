"""The mathematics of ShaRP: operators, degradations, the closed-form prior and the solvers."""

import itertools
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, optimize, stats

from icml25.papers.sharp import (
    Degradations,
    arms,
    baselines,
    blur,
    data,
    method,
    mri,
    network,
    operators,
    scoring,
    tasks,
    theorems,
    training,
)
from icml25.papers.sharp.degradations import draw_lines, line_chances, multiply
from icml25.papers.sharp.mixture import Mixture

sides = st.integers(8, 15)


def generator(seed=0):
    return torch.Generator().manual_seed(seed)


def normal(*shape, seed=0):
    return torch.randn(shape, generator=generator(seed), dtype=torch.float64)


def matrix(gains, shape):
    """The H of these gains, acting on flattened images."""
    size = shape[0] * shape[1]
    basis = torch.eye(size, dtype=torch.float64).reshape(size, *shape)
    return multiply(gains.double(), basis).reshape(size, size).T.numpy()


@given(sides, sides, st.integers(1, 3), st.integers(0, 99))
def test_every_adjoint_passes_the_dot_product_test(rows, columns, factor, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(factor * rows, factor * columns))
    mask = rng.random(x.shape) < 0.5
    mask[0, 0] = True
    for A in (mri(mask), mri(mask[0]), blur(1.3, factor), blur(1.3, factor, wrap=True)):
        Ax = A.forward(x)
        u = rng.normal(size=Ax.shape) + 1j * rng.normal(size=Ax.shape)
        assert np.vdot(Ax, u).real == pytest.approx(np.vdot(x, A.adjoint(u)), abs=1e-9)


def test_the_operators_are_what_they_say():
    x = normal(32, 30).numpy()
    smooth = ndimage.gaussian_filter(x, 2, mode="wrap", truncate=7)
    np.testing.assert_allclose(blur(2, 2, wrap=True).forward(x), smooth[::2, ::2], atol=1e-6)
    assert np.linalg.norm(mri(np.ones(30)).forward(x)) == pytest.approx(np.linalg.norm(x))
    assert operators.squared_norm(blur(2, 2, wrap=True), x.shape) == pytest.approx(1 / 4, rel=1e-3)


@pytest.mark.parametrize(("width", "acceleration"), [(96, 4), (96, 8), (33, 2), (64, 1.2)])
def test_masks_have_their_chances_and_their_acceleration(width, acceleration):
    masks = draw_lines(4000, width, acceleration, generator()).numpy()
    assert (masks == np.roll(masks[:, ::-1], 1, axis=1)).all()
    shares = masks.mean(axis=0)[: width // 2 + 1]
    np.testing.assert_allclose(shares, line_chances(width, acceleration), atol=0.03)
    assert np.abs(masks.sum(axis=1) - width / acceleration).max() <= 3
    assert masks.sum(axis=1).mean() == pytest.approx(width / acceleration, abs=1)


@pytest.mark.parametrize("shape", [(4, 6), (5, 7)])
@pytest.mark.parametrize("kind", ["noise", "lines", "blur"])
def test_the_mixture_agrees_with_dense_algebra(kind, shape):
    means, spread, sigma = 0.1 * normal(3, *shape), 0.2, 0.1
    gains = Degradations(kind, 1.5).draw((1, *shape), generator()).double()
    H, s = matrix(gains, shape), 0.2 * normal(2, *shape, seed=1)
    np.testing.assert_allclose(H, H.T, atol=1e-12)
    covariance = spread**2 * H @ H.T + sigma**2 * np.eye(len(H))
    flat, centres = s.flatten(1).numpy(), means.flatten(1).numpy()
    fits = np.array([stats.multivariate_normal(H @ m, covariance).pdf(flat) for m in centres])
    parts = [m + spread**2 * np.linalg.solve(covariance, (flat - H @ m).T).T @ H for m in centres]
    expected = np.einsum("ki,kip->ip", fits / fits.sum(axis=0), np.array(parts))

    mixture = Mixture(means, spread)
    np.testing.assert_allclose(mixture.restore(s, gains, sigma).flatten(1), expected, atol=1e-10)
    logs = mixture.log_density(s, gains, sigma).numpy()
    np.testing.assert_allclose(np.diff(logs), np.diff(np.log(fits.sum(axis=0))), atol=1e-9)


def test_the_checks_of_the_theorems_pass_and_can_fail(monkeypatch):
    assert theorems.unbiasedness(10_000, seed=100).metrics["error"] < 3
    floors = theorems.floors(1000, 400, seed=100)
    assert floors.arrays["floor"][-1] == pytest.approx(floors.arrays["bias"][-1] ** 2, rel=0.1)
    halved = partial(method.prior_gradient, apply=lambda gains, x: multiply(gains.sqrt(), x))
    monkeypatch.setattr(theorems, "prior_gradient", halved)
    assert theorems.unbiasedness(2000, seed=100).metrics["error"] > 10


def test_descent_finds_the_minimum_for_a_gaussian_prior():
    shape, spread, sigma, weight = (4, 8), 0.1, 0.1, 2.0
    mixture, truth = Mixture(0.5 + 0.1 * normal(1, *shape), spread), normal(1, *shape, seed=1)
    gains = Degradations("lines", 2, (0.4, 0.4)).draw((1, *shape), generator())
    A = torch.tensor([1.0, 1, 0, 0, 1])
    prior = method.prior_gradient(mixture.restore, lambda *_: gains, sigma, generator())
    start = truth.expand(200, -1, -1)
    x = method.descend(start, lambda x: multiply(A, x - truth), prior, weight, 100).mean(dim=0)

    H, M = matrix(gains, shape), matrix(A, shape)
    pull = weight * sigma**2 * H @ np.linalg.solve(spread**2 * H @ H + sigma**2 * np.eye(32), H)
    best = np.linalg.solve(
        M + pull, M @ truth.numpy().ravel() + pull @ mixture.means.numpy().ravel()
    )
    np.testing.assert_allclose(x.flatten(), best, atol=0.01)


def test_the_held_out_error_is_the_supervised_one_on_average():
    chance, error = torch.tensor([1, 0.5, 0.2, 0.7], dtype=torch.float64), normal(1, 5, 6)
    mean = 0
    for bits in itertools.product((0, 1), repeat=4):
        mask = torch.tensor(bits)
        seen = training.held_out_error(error, 0 * error, mask, chance)
        mean += torch.where(mask == 1, chance, 1 - chance).prod() * seen.square().sum()
    assert mean == pytest.approx(error.square().sum())


def test_total_variation_reaches_the_minimum():
    y, weight = normal(1, 4, 4), 0.3

    def objective(x):
        x = x.reshape(4, 4)
        steps = [np.roll(x, -1, axis) - x for axis in (0, 1)]
        lengths = np.sqrt(steps[0] ** 2 + steps[1] ** 2 + 1e-12)
        return np.sum((x - y[0].numpy()) ** 2) / 2 + weight * lengths.sum()

    x = baselines.total_variation(y, lambda x: x - y, weight, 1000)
    assert objective(x.numpy()) <= optimize.minimize(objective, y.numpy().ravel()).fun + 1e-4


def test_plug_and_play_with_a_proximal_map_solves_the_lasso():
    y = normal(1, 8, 8)

    def shrink(s, H, sigma):
        return s.sign() * (s.abs() - sigma).clamp(min=0)

    x = baselines.plug_and_play(0 * y, lambda x: (x - y) / 2, shrink, 0.2, 1.0, 80)
    torch.testing.assert_close(x, shrink(y, None, 0.4))


def test_a_network_reads_only_the_frequencies_that_were_kept():
    R, s = network.build(4, seed=0), normal(2, 9, 14).float()
    H, sigma = Degradations("lines", 2, (1, 1)).draw(s.shape, generator()), torch.ones(2, 1, 1) / 9
    torch.testing.assert_close(R(s, H, sigma), R(multiply(H, s), H, sigma))


@pytest.mark.parametrize("name", tasks.TASKS)
def test_a_first_guess_has_suffered_the_gains_that_come_with_it(name):
    task, images = tasks.TASKS[name], data.phantoms(2, 32, seed=0)
    guess, gains = tasks.first_guess(tasks.pose(task, images, seed=0))
    assert (guess - multiply(gains, torch.tensor(images))).std() < 1.2 * tasks.NOISE
    assert (guess - torch.tensor(images)).std() > 5 * tasks.NOISE


def test_psnr():
    assert scoring.psnr(np.array([[[0.6]], [[0.51]]]), np.full((2, 1, 1), 0.5)) == pytest.approx(30)


def test_tuning_finds_a_peak_within_its_budget():
    calls = []

    def score(chosen):
        calls.append(chosen)
        return -(np.log(chosen["sigma"] / 0.02) ** 2) - np.log(chosen["weight"] / 3) ** 2

    assert scoring.tune(score, arms.DESCENT, 24) == pytest.approx(
        {"sigma": 0.02, "weight": 3}, rel=0.2
    )
    assert len(calls) <= 24


def test_no_image_is_near_one_of_another_split():
    for one, other in itertools.combinations(data.SLICES, 2):
        assert np.abs(np.subtract.outer(data.SLICES[one], data.SLICES[other])).min() > 5
