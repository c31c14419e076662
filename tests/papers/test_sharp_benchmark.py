"""The paper's multi-coil MRI: its operators and masks, and the solvers on complex images."""

from functools import partial

import numpy as np
import pytest
import torch

from icml25.papers.sharp import baselines, benchmark, coils, data, method, mri
from icml25.papers.sharp.network import PlainRestorer

SIDE = 16
S = coils.sensitivities(SIDE).to(torch.complex128)


@pytest.fixture
def rng():
    return torch.Generator().manual_seed(0)


def test_a_blend_is_the_papers_mix_of_the_identity_and_a_scan(rng):
    x = torch.randn(1, SIDE, SIDE, generator=rng, dtype=S.dtype)
    M = mri(coils.even_mask(SIDE, 8, shift=3).numpy(), S.numpy())
    expected = 0.7 * x[0].numpy() + 0.3 * M.adjoint(M.forward(x[0].numpy()))
    H = coils.blends([3], alpha=0.3)(x.shape, rng)
    np.testing.assert_allclose(coils.multiply(H, x, S)[0], expected, atol=1e-5)


def test_the_eight_masks_share_a_centre_and_cover_every_other_column_once():
    counts = sum(coils.even_mask(96, 8, shift).int() for shift in range(8))
    assert counts.tolist() == [8, 8] + [1] * 92 + [8, 8]


def test_both_target_masks_keep_the_centre_and_as_many_columns(rng):
    even, drawn = coils.even_mask(96, 4), coils.random_mask(96, 4, rng)
    assert even.sum() == drawn.sum() == 30 and not torch.equal(even, drawn)
    assert (even & drawn).roll(4)[:8].all()


def test_a_phase_leaves_the_magnitude_and_a_scan_has_the_stated_noise(rng):
    heads = torch.tensor(data.phantoms(2, SIDE, seed=0))
    torch.testing.assert_close(coils.with_phase(heads, rng).abs(), heads)
    noise, P = benchmark.scan(torch.zeros(200, SIDE, SIDE), "even", S, rng)
    assert noise.numpy().std() == pytest.approx(benchmark.NOISE * P.numpy().mean() ** 0.5, rel=0.02)


def test_with_coils_the_mean_step_is_the_gradient_for_a_gaussian_prior(rng):
    """If pixels are standard complex normal, the gradient of h is H (H² + σ²)⁻¹ H x."""
    apply, sigma = partial(coils.multiply, S=S), 0.5
    x = torch.randn(1, SIDE, SIDE, generator=rng, dtype=S.dtype)
    gains = coils.blends([1], alpha=0.8)(x.shape, rng).double()
    H = apply(gains, torch.eye(SIDE**2, dtype=S.dtype).view(-1, SIDE, SIDE)).flatten(1).T
    wiener = H @ torch.linalg.inv(H @ H + sigma**2 * torch.eye(SIDE**2))

    def R(s, *_):
        return (s.flatten(1) @ wiener.T).view(s.shape)

    step = method.prior_gradient(R, lambda *_: gains, sigma, rng, apply)(x.expand(2000, -1, -1))
    exact = sigma**2 * wiener @ H @ x.flatten()
    assert (step.mean(0).flatten() - exact).norm() < 0.06 * exact.norm()


def test_total_variation_turns_with_the_phase(rng):
    y, turn = torch.randn(1, 6, 6, generator=rng), np.exp(0.7j)
    plain = baselines.total_variation(y, lambda x: x - y, 0.3, 50)
    turned = baselines.total_variation(turn * y, lambda x: x - turn * y, 0.3, 50)
    torch.testing.assert_close(turned, turn * plain)


def test_the_plain_network_is_told_alpha_and_not_the_mask(rng):
    R, sigma = PlainRestorer(2), torch.full((1, 1, 1), 0.02)
    torch.nn.init.ones_(R.unet.last.bias)
    s = torch.randn(1, 11, 21, generator=rng, dtype=torch.complex64)
    one, other, weaker = (
        R(s, coils.blends([shift], alpha)(s.shape, rng), sigma)
        for shift, alpha in [(0, 0.5), (5, 0.5), (0, 0.2)]
    )
    assert torch.equal(one, other) and not torch.allclose(one, weaker)
