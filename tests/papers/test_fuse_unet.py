"""The solver, the decoders, the training loop and the split."""

from itertools import pairwise

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from icml25 import InputError
from icml25.harness.trials import Result, Results
from icml25.papers.fuse_unet import (
    FuseDecoder,
    data,
    experiments,
    method,
    networks,
    theory,
    training,
)
from icml25.papers.fuse_unet.skips import resize
from icml25.papers.fuse_unet.study import FUSE, STUDY, lead, over_patients
from parity_cases import local_file


def noise(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


@pytest.mark.parametrize("name", theory.FORMULAS)
def test_each_formula_is_the_integral_of_its_polynomial_and_has_its_order(name):
    weights, implicit = formula = theory.FORMULAS[name]
    nodes = [implicit - k for k in range(len(weights))]
    assert [float(w) for w in theory.derived_weights(nodes)] == pytest.approx(weights)
    errors = [theory.formula_error(formula, L) for L in theory.STEPS]
    assert theory.observed_order(errors) == pytest.approx(len(weights), abs=0.1)


def test_the_papers_recursion_has_order_three_and_the_released_one_does_not_converge():
    errors = [theory.scheme_error("paper", L) for L in theory.STEPS]
    assert theory.observed_order(errors) == pytest.approx(3, abs=0.1)
    assert theory.scheme_error("released", 1024) > 0.9 * theory.scheme_error("released", 256) > 0.5


@pytest.mark.parametrize(
    ("name", "edge"),
    [("Bashforth 1", -2), ("Bashforth 3", -6 / 11), ("Bashforth 4", -0.3), ("Moulton 4", -3)],
)
def test_the_known_intervals_of_stability(name, edge):
    inside, outside = theory.growth(theory.FORMULAS[name], edge * np.array([0.99, 1.01]))
    assert inside < 1 < outside


@pytest.mark.parametrize("L", [5, 6, 9])
def test_the_papers_history_against_the_formulas_written_out(L):
    G, Y, F, h = noise(L, 50), 0, [], 1 / L
    for i in range(L):
        F.append(torch.maximum(G[i], torch.as_tensor(-Y)))
        a, b, c, d = [*F[::-1], 0, 0, 0][:4]
        ahead = [a, (3 * a - b) / 2, (23 * a - 16 * b + 5 * c) / 12]
        ahead += [(55 * a - 59 * b + 37 * c - 9 * d) / 24]
        guess = Y + h * ahead[min(i, 3)]
        if i < L - 1:
            p = torch.maximum(G[i + 1], -guess)
            mean = [(p + a) / 2, (5 * p + 8 * a - b) / 12, (9 * p + 19 * a - 5 * b + c) / 24]
            Y = Y + h * mean[min(i, 2)]
    torch.testing.assert_close(method.integrate(list(G))[0][-1], guess)
    assert not torch.allclose(method.integrate(list(G), history="released")[0][-1], guess)


def test_where_the_relu_never_cuts_the_memory_is_a_weighted_sum():
    assert theory.skip_weights(5) * 120 == pytest.approx([11, 15, 61, -31, 64])
    assert theory.skip_weights(5, order=1) == pytest.approx([0.2] * 5)
    G = 20 + noise(5, 7)
    for order in range(1, 5):
        expected = theory.skip_weights(5, order) @ G.numpy()
        np.testing.assert_allclose(method.integrate(list(G), order)[0][-1], expected)


@pytest.mark.parametrize("sizes", [[(13, 9), (7, 5), (3, 3)], [(5, 9, 7), (5, 4, 3), (2, 2, 1)]])
def test_any_sizes_and_convolving_first_changes_nothing(sizes):
    decoder = FuseDecoder([2, 3, 4], classes=5).double()
    skips = [noise(2, 2 + i, *size, seed=i).requires_grad_() for i, size in enumerate(sizes)]
    logits = decoder(skips)
    assert logits.shape == (2, 5, *sizes[0])
    torch.testing.assert_close(decoder([resize(skip, sizes[0]) for skip in skips]), logits)
    assert all(g.abs().sum() > 0 for g in torch.autograd.grad(logits.sum(), skips))
    larger = [2 * side for side in sizes[0]]
    assert decoder(skips, larger).shape == (2, 5, *larger)


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ([(1, 2, 8, 8)], "takes 2 skips"),
        ([(1, 4, 4, 4), (1, 2, 8, 8)], "finest first"),
        ([(1, 8, 8, 2), (1, 3, 3, 4)], "channels on axis 1"),
        ([(1, 64, 2), (1, 16, 4)], "tokens"),
        ([(1, 3, 8, 8), (1, 4, 4, 4)], r"must hold \(2, 4\) channels"),
        ([(1, 2, 8, 8), (2, 4, 4, 4)], "batch size"),
    ],
)
def test_skips_that_do_not_fit_are_refused(shapes, message):
    with pytest.raises(InputError, match=message):
        FuseDecoder([2, 4], 2)([torch.zeros(shape) for shape in shapes])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"skip_channels": [4]}, "2 to 32"),
        ({"classes": 0}, "classes"),
        ({"order": 5}, "order"),
        ({"f": torch.tanh}, "f must be a PyTorch module"),
        ({"history": "code"}, "paper, released"),
        ({"history": "released", "order": 2}, "only for order 4"),
    ],
)
def test_bad_settings_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        FuseDecoder(**{"skip_channels": [2, 4], "classes": 2} | change)


def test_costs_against_a_count_by_hand():
    widths, pixels = [4 << k for k in range(5)], [32 * 32 >> 2 * k for k in range(5)]
    fuse, unet = (
        networks.costs(networks.build("convolutional", d, 2, 1, 3, 4, 0), (32, 32))
        for d in ("fuse", "unet")
    )
    assert fuse["decoder_parameters"] == 6 * sum(widths) + 6 * 5 + 3 * 7
    weights = [9 * (a * b + b * b) for a, b in pairwise([1, *widths])]
    assert fuse["encoder_operations"] == 2 * np.dot(weights, pixels)
    up_and_two_convolutions = [(2 + 18 + 9) * width**2 for width in widths[:-1]]
    head = 3 * widths[0] * pixels[0]
    assert unet["decoder_operations"] == 2 * (np.dot(up_and_two_convolutions, pixels[:-1]) + head)
    # A value of the memory: 4 upsamplings, 14 + 13 terms in the formulas, 9 slopes, and the head.
    per_value = 4 * 8 + 27 * 2 + 9 * 3 + 3 * 2
    assert fuse["decoder_operations"] == 6 * (2 * np.dot(widths, pixels) + per_value * pixels[0])


def test_the_comparisons_are_fair():
    before = torch.get_rng_state()
    built = {
        name: networks.build("convolutional", name, 2, 1, 3, 8, seed=3)
        for name in ("fuse", "unet", "sum", "narrow")
    }
    assert torch.equal(torch.get_rng_state(), before)
    torch.testing.assert_close(*(built[name].encoder.state_dict() for name in ("fuse", "unet")))
    torch.testing.assert_close(built["fuse"].state_dict(), built["sum"].state_dict())
    assert 1 <= networks.parameters(built["narrow"]) / networks.parameters(built["fuse"]) < 1.02


@pytest.mark.parametrize("dims", [2, 3])
@pytest.mark.parametrize("encoder", networks.ENCODERS)
def test_a_network_keeps_to_its_device(encoder, dims):
    network = networks.build(encoder, "fuse", dims, 1, 3, 2, seed=0).to("meta")
    logits = network(torch.zeros(2, 1, *[16] * dims, device="meta"))
    assert training.loss(logits, torch.zeros(2, *[16] * dims, device="meta").long()).is_meta


def test_dice_and_the_loss():
    ours, theirs = np.array([1, 1, 1, 0]), np.array([0, 0, 1, 1])
    assert training.dice(ours, theirs, 1) == pytest.approx(2 / 5)
    assert training.dice(ours, theirs, 2) == 1
    assert training.dice(ours, 0 * theirs, 1) == 0
    masks = torch.arange(32).view(2, 4, 4) % 3
    sure = 50.0 * functional.one_hot(masks).movedim(-1, 1)
    assert training.loss(sure, masks) == pytest.approx(0, abs=1e-6)
    soft = np.mean([(2 * n / 3 + 1) / (32 / 3 + n + 1) for n in (11, 10)])
    assert training.loss(0 * sure, masks) == pytest.approx(np.log(3) + 1 - soft)


@pytest.mark.parametrize(
    ("space", "patch"), [((9, 50), (16, 16)), ((3, 37, 20), (16, 32)), ((21, 5, 40), (16, 16, 16))]
)
def test_patches_and_windows_stay_aligned_at_any_size(space, patch):
    mask = noise(*space) > 0
    image = mask[None].float() * 2 - 1
    x, y = next(training.patches([image], [mask.byte()], patch, 6, seed=0))
    assert torch.equal(x[:, 0] > 0.5, y == 1)
    sign = {2: nn.Conv2d, 3: nn.Conv3d}[len(patch)](1, 2, 1, bias=False)
    sign.weight.data = torch.tensor([-1.0, 1.0]).view_as(sign.weight)
    np.testing.assert_array_equal(training.predict(sign, image, patch, 2), mask)


def test_the_function_inside_the_equation_is_used_and_trained():
    skips = [noise(2, 2, 8, 8), noise(2, 3, 4, 4)]
    linear = FuseDecoder([2, 3], 3, f=nn.Identity()).double()
    G = torch.stack(linear.align(skips)[::-1], -1)
    torch.testing.assert_close(linear.memories(skips)[-1], G @ torch.tensor(theory.skip_weights(2)))
    network = networks.build("transformer", "suited", 2, 1, 3, 2, seed=0)
    network(noise(2, 1, 32, 32).float()).square().sum().backward()
    assert all(weight.grad is not None for weight in network.decoder.f.parameters())


def test_the_headlines_network_has_about_half_of_the_parameters():
    fuse, unet = (experiments.cost(2, "convolutional", d, 16).metrics for d in ("fuse", "unet"))
    widths = [1, 16, 32, 64, 128, 160]
    encoder = sum(9 * (a * b + b * b) + 4 * b for a, b in pairwise(widths))
    assert fuse["encoder_parameters"] == unet["encoder_parameters"] == encoder
    assert fuse["decoder_parameters"] == 8 * sum(widths[1:]) + 8 * 5 + 4 * 9


def test_a_batch_has_all_eight_symmetries_and_its_masks_turn_with_it():
    mask = torch.arange(9).view(3, 3).expand(8, 3, 3)
    x, y = next(experiments._turned(iter([(mask[:, None].float(), mask)])))
    assert torch.equal(x[:, 0].long(), y) and len(y.unique(dim=0)) == 8


@pytest.mark.parametrize(("name", "patients"), [("acdc", 100), ("phantoms", 10)])
def test_five_folds_test_each_patient_once_with_both_volumes(name, patients):
    for file in data.files(name):
        local_file(file)
    tested = []
    for seed in range(5):
        train, test = ([volume.patient for volume in side] for side in data.split(name, seed))
        assert len(train) == 4 * len(test) and not set(train) & set(test)
        assert test[::2] == test[1::2]
        tested += test[::2]
    assert sorted(tested) == list(range(1, patients + 1))


def test_arms_are_paired_by_patient_on_the_folds_that_both_ran():
    scores = np.random.default_rng(0).normal(80, 5, (6, 4, 2, 3))

    def result(decoder, seed, dice):
        settings = FUSE.using(decoder)._asdict()
        return Result("", "segmentation", settings, seed, {}, {}, {"dice": dice}, 0, "", {})

    fused = [result("fuse", seed, dice) for seed, dice in enumerate(scores)]
    gaps = lead(Results([*fused, result("sum", 0, scores[0] - 2)]), FUSE, "sum")
    np.testing.assert_allclose(gaps, np.full((1, 4), 2))
    means = scores.mean(axis=(2, 3))
    assert over_patients(means).estimate == pytest.approx(means[:5].mean())


@pytest.mark.parametrize("settings", [{"scans": "brains"}, {"width": 0}, {"side_folds": 0}])
def test_the_study_refuses_bad_settings(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        STUDY.plan("quick", settings=settings)
