"""ShaRP's public functions, on good input and bad."""

import json

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from scipy import ndimage, sparse
from scipy.sparse.linalg import LinearOperator

from icml25.errors import DataWarning, InputError
from icml25.papers.sharp import (
    Degradations,
    Operator,
    Prior,
    adapters,
    api,
    arrays,
    blur,
    data,
    mri,
    reconstruct,
    scoring,
    tasks,
    train_prior,
    train_prior_on_scans,
    training,
)

IMAGES = data.phantoms(16, 24, seed=0)
X = data.phantoms(1, 24, seed=1)[0]
SCANS, MASKS = tasks.scan_twice(IMAGES, seed=0)
HOLES = np.random.default_rng(0).random(X.shape) < 0.6
INPAINT = Operator(lambda x: HOLES * x, lambda y: HOLES * y)
LINES = np.abs(np.fft.fftfreq(24)) < 0.2


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture(scope="module")
def prior():
    return train_prior(IMAGES, Degradations("lines", 3), steps=150, width=8)


def test_training_makes_the_prior_that_fills_holes(prior):
    untrained = train_prior(IMAGES, prior.degradations, steps=1, width=8)
    scores = [
        scoring.psnr(reconstruct(HOLES * X, INPAINT, p, sigma=0.1, weight=1, steps=150), X)
        for p in (untrained, prior)
    ]
    assert scores[1] > scores[0] + 3


def test_the_descent_begins_at_the_start_that_is_given(prior):
    assert scoring.psnr(reconstruct(HOLES * X, INPAINT, prior, steps=1), X) < 15
    assert scoring.psnr(reconstruct(HOLES * X, INPAINT, prior, steps=1, start=X), X) > 30


def test_columns_that_no_scan_has_get_a_warning():
    with pytest.warns(DataWarning, match="in no scan"):
        train_prior_on_scans(SCANS, MASKS & LINES, steps=1, width=2)


def test_every_form_and_scale_of_an_operator_gives_one_answer(prior):
    rows = sparse.eye_array(X.size, format="csr")[HOLES.ravel()]
    wrapped = LinearOperator(rows.shape, matvec=lambda x: rows @ x, rmatvec=lambda y: rows.T @ y)
    expected = reconstruct(HOLES * X, INPAINT, prior, steps=5)

    def in_place(x):
        x *= HOLES
        return torch.tensor(x)

    forms = [(rows, 1), (rows.toarray(), 1), (wrapped, 1), (50j * rows, 50j), (rows / 1e4, 1e-4)]
    for A, scale in forms:
        answer = reconstruct(scale * X[HOLES], A, prior, shape=X.shape, steps=5)
        np.testing.assert_allclose(answer, expected, atol=1e-4)
    answer = reconstruct(torch.tensor(HOLES * X), Operator(in_place, in_place), prior, steps=5)
    np.testing.assert_allclose(answer, expected, atol=1e-4)


def test_any_size_of_image_and_a_seed_of_its_own():
    state = torch.get_rng_state()
    with torch.no_grad():
        prior = train_prior([X[:9, :21], X[:15, :8]], Degradations("blur"), steps=2, width=2)
    A = blur(1, 3)
    first, again, other = (
        reconstruct(A.forward(np.full((21, 15), 0.5)), A, prior, steps=2, seed=s) for s in (0, 0, 1)
    )
    assert first.shape == (21, 15)
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    assert torch.equal(state, torch.get_rng_state())


def test_half_of_a_real_images_scan_gives_the_other_half(monkeypatch):
    seen, real = [], training.self_supervised
    monkeypatch.setattr(training, "self_supervised", lambda *a: seen.append(a) or real(*a))
    for masks in (MASKS, MASKS & (np.arange(24) <= 12)):
        train_prior_on_scans(SCANS, masks, steps=1, width=2)
    for filled, masks, _ in seen:
        np.testing.assert_allclose(filled, np.fft.ifft2(SCANS, norm="ortho").real, atol=1e-5)
        assert np.array_equal(masks, MASKS)


def test_a_saved_prior_gives_the_same_answer(prior, tmp_path):
    for saved in (prior, train_prior_on_scans(SCANS, MASKS, noise=0.01, steps=3, width=2)):
        loaded = Prior.load(str(saved.save(tmp_path / "new" / "prior.safetensors")))
        assert loaded.degradations == saved.degradations
        A = mri(LINES)
        assert np.array_equal(*(reconstruct(A.forward(X), A, p, steps=3) for p in (saved, loaded)))


def test_bad_files_are_named(prior, tmp_path):
    good, bad = prior.save(tmp_path / "good"), tmp_path / "bad"
    with safe_open(good, "pt") as file:
        header, weights = file.metadata(), load_file(good)
    assert (header["kind"], header["format"]) == ("sharp.Prior", "1")

    def write(tensors=weights, **changes):
        settings = json.dumps(json.loads(header["settings"]) | changes)
        save_file(tensors, bad, header | {"settings": settings})

    cases = [
        (lambda: None, "no file"),
        (lambda: torch.save(weights, bad), "not a saved sharp.Prior"),
        (lambda: save_file(weights, bad), "does not hold a saved sharp.Prior"),
        (lambda: bad.write_bytes(good.read_bytes()[:-9]), "damaged"),
        (lambda: write(width=4), "damaged"),
        (lambda: write(width=10**9), "width"),
        (lambda: write({name: w * torch.nan for name, w in weights.items()}), "NaN"),
    ]
    for make, message in cases:
        make()
        with pytest.raises(InputError, match=message):
            Prior.load(bad)
    with pytest.raises(InputError, match="Cannot save"):
        prior.save(tmp_path)


@pytest.mark.parametrize(
    ("y", "operator", "options", "message"),
    [
        (X[:, :20], mri(LINES), {}, "does not fit"),
        (X[:, :20], INPAINT, {}, "adjoint failed on an array of shape"),
        (X * np.nan, blur(1), {}, "NaN"),
        ("scan.png", blur(1), {}, "array of numbers"),
        (X, Operator(np.fft.fft2, np.fft.ifft2), {}, "not the inverse"),
        (X, Operator(*[lambda x: np.roll(x, 1)] * 2), {}, "does not match"),
        (X, Operator(np.abs, np.abs), {}, "linear"),
        (X, Operator(np.zeros_like, np.zeros_like), {}, "measures nothing"),
        (X, Operator(lambda x: x[1:], lambda y: y), {}, "the operator gives"),
        (X, np.fft.fft2, {}, "operator must be"),
        (X, np.eye(X.size), {}, "Pass shape"),
        (X, np.eye(9), {"shape": X.shape}, "The matrix has"),
        (X, LinearOperator((576, 576), lambda x: x), {"shape": X.shape}, "rmatvec"),
        (X, blur(1), {"shape": (12, 12)}, "the adjoint gives"),
        (X, blur(1), {"shape": 24}, "shape must be"),
        (np.zeros((2000, 8)), blur(1, 16), {}, "16,384"),
        (X, blur(1), {"sigma": 25}, "sigma must be from"),
        (X, blur(1), {"weight": 0}, "weight"),
        (X, blur(1), {"steps": 0}, "steps"),
        (X, blur(1), {"start": X[1:]}, "start has the shape"),
    ],
)
def test_a_bad_problem_is_refused(prior, y, operator, options, message):
    with pytest.raises(InputError, match=message):
        reconstruct(y, operator, prior, **options)


@pytest.mark.filterwarnings("error::icml25.DataWarning")
@pytest.mark.parametrize("image", [X, X[:23, :21] / 2 + np.linspace(0.1, 0.5, 21)])
def test_centred_k_space_gives_the_same_answer(prior, image):
    lines = (np.abs(np.fft.fftfreq(n := image.shape[1])) < 0.2) | (np.arange(n) % 4 == 0)
    y, centred = mri(lines).forward(image), np.fft.fftshift(lines)
    wanted = reconstruct(y, mri(lines), prior, steps=2)
    np.testing.assert_allclose(mri(centred).forward(image), np.fft.fftshift(y))
    scanner = centred * np.fft.fftshift(np.fft.fft2(np.fft.ifftshift(image), norm="ortho"))
    for given, mask in (
        (np.fft.fftshift(y), centred),
        (np.fft.fftshift(y), lines),
        (y, centred),
        (scanner, centred),
    ):
        np.testing.assert_allclose(reconstruct(given, mri(mask), prior, steps=2), wanted, atol=1e-4)


def test_centred_scans_train_the_same_prior():
    centred = np.fft.fftshift(SCANS, (2, 3)), np.fft.fftshift(MASKS, 2)
    priors = (train_prior_on_scans(*given, steps=2, width=2) for given in ((SCANS, MASKS), centred))
    np.testing.assert_allclose(
        *(reconstruct(X, blur(1), p, steps=20, weight=0.05) for p in priors), atol=1e-5
    )


@pytest.mark.parametrize(("black", "span"), [(-1, 2), (-1000, 1400)])
@pytest.mark.parametrize("operator", [blur(1), mri(LINES), INPAINT])
def test_black_may_be_below_zero(prior, operator, black, span):
    plain = reconstruct(operator.forward(X), operator, prior, steps=30)
    found = reconstruct(operator.forward(black + span * X), operator, prior, steps=30)
    assert np.linalg.norm((found - black) / span - X) < 1.1 * np.linalg.norm(plain - X)


def test_a_mismatched_operator_gets_a_warning(prior):
    with pytest.warns(DataWarning, match="unexplained"):
        reconstruct(np.fft.fft2(X * HOLES, norm="ortho"), mri(LINES), prior, steps=3)


def test_a_blur_does_not_carry_one_edge_to_the_other():
    ramp = np.tile(np.linspace(0, 1, 24), (16, 1))
    np.testing.assert_allclose(
        blur(1.5).forward(ramp), ndimage.gaussian_filter(ramp, 1.5), atol=1e-4
    )


@pytest.mark.parametrize("scale", [1e-4, 255, 4000])
def test_the_answer_is_on_the_scale_of_the_measurements(prior, scale):
    y = blur(1).forward(X)
    y = np.uint8(np.round(scale * y.clip(0, 1))) if scale == 255 else scale * y
    assert scoring.psnr(reconstruct(y, blur(1), prior, steps=20) / scale, X) > scoring.psnr(
        y / scale, X
    )


@pytest.mark.parametrize("axis", [0, 2])
@pytest.mark.parametrize("A", [blur(1), INPAINT, mri(LINES)])
def test_each_channel_of_a_colour_image_is_restored(prior, A, axis):
    channels = X, X.T / 2, 0.9 - 0.8 * X
    y = np.stack([A.forward(x) for x in channels], axis)
    found = reconstruct(y, A, prior, steps=5, start=np.stack(channels, axis))
    assert scoring.psnr(np.moveaxis(found, axis, 0), np.stack(channels)) > 25


def test_a_hot_pixel_and_a_gap_are_not_measurements(prior):
    y = blur(1).forward(X)
    clean = reconstruct(y, blur(1), prior, steps=20)
    y[12, 12], y[5, 5:8] = 1e4, np.nan
    assert scoring.psnr(reconstruct(y, blur(1), prior, steps=20), clean.clip(0, 1)) > 35


def test_a_star_is_not_a_hot_pixel():
    sky = np.random.default_rng(0).normal(100, 1, (128, 128))
    sky[60, 60] = 1e5
    y = blur(1).forward(sky)
    posed = adapters.pose(y, blur(1), None)
    np.testing.assert_allclose(posed.white * posed.problem.measurements[0], y)


def test_training_images_come_to_one_scale():
    unit = IMAGES[:3] / IMAGES[:3].max()
    hot = 4000 * unit
    hot[0, 0, 0] = np.nan
    for given in (np.uint8(255 * unit), np.moveaxis(unit, 0, -1), [unit], unit / 1e4, 2 * unit - 1):
        np.testing.assert_allclose(arrays.images("images", given), unit, atol=0.01)
    hot[1, 0, 0] = 1e9
    assert np.mean(np.abs(np.array(arrays.images("images", hot)) - unit) < 0.01) > 0.99


NOISE = Degradations("noise")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: train_prior([1j * X], NOISE), "complex"),
        (lambda: train_prior(0 * IMAGES, NOISE), "flat shade"),
        (lambda: train_prior([], NOISE), "empty"),
        (lambda: train_prior(IMAGES, "blur"), "degradations must"),
        (lambda: train_prior(IMAGES, NOISE, width=1000), "width"),
        (lambda: train_prior(IMAGES, NOISE, device="gpu"), "Unknown device"),
        (lambda: train_prior(IMAGES, Degradations("lines", masks=np.ones((1, 8)))), "8 wide"),
        (lambda: train_prior_on_scans(SCANS[:, 0], MASKS), "scans must be"),
        (lambda: train_prior_on_scans(SCANS, MASKS[:, 0]), "masks must be"),
        (lambda: train_prior_on_scans(SCANS, MASKS[:, [0, 0]]), "same mask twice"),
        (lambda: train_prior_on_scans(SCANS, ~MASKS), "frequency zero"),
        (lambda: train_prior_on_scans(1j * SCANS, MASKS), "phase"),
        (lambda: train_prior_on_scans(np.fft.ifft2(SCANS, norm="ortho").real, MASKS), "k-space"),
        (lambda: reconstruct(X, blur(1), "prior.safetensors"), "Prior.load"),
        (lambda: Degradations("jpeg"), "Unknown kind"),
        (lambda: Degradations("blur", strength=(1, 0)), "strength"),
        (lambda: Degradations("lines", masks=[[1, 1, 0, 0]]), "its negative"),
        (lambda: mri(np.full(8, 0.5)), "zeros and ones"),
        (lambda: blur(1, 5).forward(X), "multiples"),
    ],
)
def test_other_bad_input_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize("noise", [0.002, 0.02])
def test_under_a_blur_the_default_weight_follows_the_noise(noise):
    y = blur(1.5).forward(data.phantoms(1, 96, seed=0)[0])
    y += noise * np.random.default_rng(0).normal(size=y.shape)
    for same in (y, 50 * y, np.stack([y, y, y], -1)):
        assert api._deblurring_weight(same) == pytest.approx(3.5 * noise / y.std(), rel=0.15)
