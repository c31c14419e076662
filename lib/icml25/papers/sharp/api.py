"""Training a prior on your images or scans, and solving your inverse problem with it."""

from typing import Any

import numpy as np
import torch

from icml25.data.checks import number, whole_number
from icml25.errors import InputError, warn
from icml25.nn.devices import resolve_device
from icml25.papers.sharp import adapters, arrays, kspace, method, network, phases, training
from icml25.papers.sharp.degradations import MAX_MASKS, Degradations
from icml25.papers.sharp.operators import Blur, Problem
from icml25.papers.sharp.prior import Prior

MAX_STEPS, MAX_SEED = 10_000_000, 2**32 - 1
STRAY, BELOW_BLACK = 0.05, -0.2  # the share of an answer's pixels that noise may take this low
UNEXPLAINED = 0.3  # the share of y's length that an answer may leave before we warn
WEIGHT = 0.3
UNSEEN = 0.25  # the share of columns that may be in no scan before we warn


def train_prior(
    images: Any,
    degradations: Degradations,
    *,
    steps: int = 2000,
    width: int = network.WIDTH,
    seed: int = 0,
    device: str = "auto",
    progress: bool = False,
) -> Prior:
    """Train a network of `width` channels to undo `degradations` of clean images.

    `images` is an array [image, row, column], or a list of images that may differ in size. Each
    channel of a colour image counts as an image. They may be on any one scale: unless it is from 0
    to 1, wild and missing pixels are replaced, and the brightest pixel is taken for white.
    """
    if not isinstance(degradations, Degradations):
        raise InputError(f"degradations must be such as Degradations('blur'): {degradations!r}.")
    clean = [torch.from_numpy(image) for image in arrays.images("images", images)]
    for image in clean:
        degradations.check_width(image.shape[1])
    loss = training.supervised(clean, degradations)
    return _fit(loss, degradations, steps, width, seed, device, progress)


def train_prior_on_scans(
    scans: Any,
    masks: Any,
    *,
    noise: float = 0.0,
    steps: int = 2000,
    width: int = network.WIDTH,
    seed: int = 0,
    device: str = "auto",
    progress: bool = False,
) -> Prior:
    """Train a prior with no clean image, from two undersampled MRI scans of each.

    `scans` [image, 2, row, column] are k-space, centred or not, of real images on any one
    scale. `masks` [image, 2, column] say which columns each scan has, and the two must have been
    drawn independently. `noise` is the deviation of the scans' noise. The prior is for images of
    this width only, and is much weaker than one from `train_prior`.
    """
    spectra, kept = arrays.numbers("scans", scans), arrays.mask("masks", masks)
    if spectra.ndim != 4 or spectra.shape[1] != 2:
        raise InputError(f"scans must be [image, 2, row, column], not of shape {spectra.shape}.")
    columns = arrays.image_shape("A scan", spectra.shape[2:])[1]
    if kept.shape != (wanted := (len(spectra), 2, columns)):
        raise InputError(f"masks must be [image, 2, column], which is {wanted}, not {kept.shape}.")
    spectra, lines = kspace.zero_first(spectra, kept[:, :, None])
    kept = lines[:, :, 0]
    if (kept[:, 0] == kept[:, 1]).all():
        raise InputError("Each image has the same mask twice, so there is nothing to predict.")
    profiles = np.fft.ifft(spectra[..., 0])  # of frequency zero: the sum of each row of the image
    stray = np.linalg.norm(profiles - profiles.real.clip(min=0))
    if spectra.dtype.kind != "c" or stray >= np.linalg.norm(profiles) / 2:
        raise InputError(
            "scans are not numpy.fft.fft2 of real, positive images. Pass k-space, with the "
            "image's phase removed."
        )
    if not kept[..., 0].all():
        raise InputError("Every mask must keep frequency zero, either first or in the middle.")
    # A real image's column of k-space also gives the column at the negative frequency.
    counts = kept.astype(int) + np.roll(kept[..., ::-1], 1, axis=-1)
    shares = (2 * kept / counts.clip(min=1))[:, :, None]
    filled = np.fft.ifft2(shares * spectra, norm="ortho").real
    white = arrays.white(np.abs(filled).max(), filled.dtype)
    if (unseen := np.mean(~counts.any(axis=(0, 1)))) > UNSEEN:
        warn(f"{unseen:.0%} of the columns are in no scan, so the prior cannot learn about them.")
    noise = number("noise", noise, 0, white * network.SIGMAS[1], closed=True) / white
    loss = training.self_supervised(
        torch.tensor(filled / white).float(), torch.tensor(counts > 0), noise
    )
    bank = (counts > 0).reshape(-1, columns)[:MAX_MASKS]
    family = Degradations("lines", strength=(1, 1), masks=bank)
    return _fit(loss, family, steps, width, seed, device, progress)


def reconstruct(
    y: Any,
    operator: Any,
    prior: Prior,
    *,
    shape: tuple[int, ...] | None = None,
    start: Any = None,
    sigma: float = 0.03,
    weight: float | None = None,
    steps: int = 300,
    seed: int = 0,
) -> np.ndarray:
    """The image x that ShaRP recovers from y = Ax + noise, on the scale of y.

    `operator` is an `Operator`. With the image's `shape`, it may also be a dense or sparse matrix
    or a SciPy `LinearOperator`. Its adjoint is tested first, and its scale does not matter.

    If complex measurements show that the image has a phase, as a scanner's do, the answer is
    complex: take `abs` of it. The prior sees its two parts, once a smooth phase is taken out.

    A colour image has its channels last or first, and the prior sees each as a grey image. Unless
    the pixels run from 0 to 1, or are bytes, the brightest is taken for white. If many are well
    below zero, as on a scale of -1 to 1, a second descent takes the darkest for black. A
    measurement that is NaN counts as not taken, and so does a wild one, such as a hot pixel's.

    `sigma`, from 0.01 to 0.3 of white, is the noise that each step adds. `weight` is the prior's
    pull against the measurements'. Raise them for fewer or noisier measurements, and tune both on
    images that you know. Left out, `weight` is 0.3, but under a plain `blur` it follows the noise
    that y shows. The descent begins at Aᵀy / ‖A‖². If that is far from an image, as with holes or
    tomography, a better `start` saves many steps. The answer is not clipped.
    """
    if not isinstance(prior, Prior):
        raise InputError("prior must come from train_prior, train_prior_on_scans or Prior.load.")
    low, high = network.SIGMAS
    if not low <= (sigma := number("sigma", sigma)) <= high:
        raise InputError(f"sigma must be from {low} to {high}, as in training, not {sigma:g}.")
    steps = whole_number("steps", steps, 1, MAX_STEPS)
    generator = torch.Generator().manual_seed(whole_number("seed", seed, 0, MAX_SEED))
    problem, first, found, white, phase = posed = adapters.pose(y, operator, shape)
    (A,), (measured,) = problem.operators, problem.measurements
    if weight is None:
        weight = _deblurring_weight(measured) if isinstance(operator, Blur) else WEIGHT
    weight = number("weight", weight, 0, 1e6)
    prior.degradations.check_width(first.shape[-1])
    if start is not None:
        wanted = found if phase is None else phase.shape
        if (start := arrays.numbers("start", start)).shape != wanted:
            raise InputError(f"start has the shape {start.shape}, but the image has {wanted}.")
        if phase is not None:  # a real start is a magnitude
            start = phases.split(start if np.iscomplexobj(start) else start * phase, phase)
        first = arrays.planes(start.real / white)

    R = prior._network
    gradient = method.prior_gradient(R, prior.degradations.draw, sigma, generator)

    def solve(problem: Problem, first: np.ndarray) -> np.ndarray:
        x0 = torch.from_numpy(first.astype(np.float32)).to(R.log_doubt)
        end = method.descend(x0, lambda x: problem.gradient(x[None])[0], gradient, weight, steps)
        return end.cpu().numpy()

    x = solve(problem, first)
    # Aᵀy can be negative for a sound image, so only the answer shows a scale such as −1 to 1.
    if np.mean((x < BELOW_BLACK) & (posed.start < BELOW_BLACK / 2)) > STRAY:
        black, top = map(float, np.quantile(x, [0.005, 0.995]))
        span = max(top, 0) - black
        grey = np.ones(x.shape)  # what a shift of the image adds to the start
        if start is None:
            grey = np.real(A.adjoint(A.forward(grey))) / problem.norm
        x = black + span * solve(adapters.lifted(posed, black, span), (first - black * grey) / span)
    left, length = np.linalg.norm(A.forward(x) - measured), np.linalg.norm(measured)
    if length and not left <= UNEXPLAINED * length:
        warn(
            f"The answer leaves {left / length:.0%} of y unexplained. Unless that is noise, check "
            "that y is in the operator's order, or lower the weight."
        )
    if phase is not None:
        return phases.rejoined(white * x, phase).astype(np.complex64)
    return arrays.joined(np.float32(white) * x, found)


def _deblurring_weight(y: np.ndarray) -> float:
    """The noise over the contrast, times a factor that served best on four photographs."""
    planes = arrays.planes(y.real)
    finest = np.diff(np.diff(planes, 2, axis=1), 2, axis=2)  # of white noise, 6 times its size
    noise = 1.4826 * np.median(np.abs(finest)) / 6
    return float(np.clip(3.5 * noise / (planes.std(axis=(1, 2)).mean() or 1), 0.01, 1))


def _fit(
    loss: training.Loss,
    family: Degradations,
    steps: int,
    width: int,
    seed: int,
    device: str,
    progress: bool,
) -> Prior:
    steps, seed = (
        whole_number("steps", steps, 1, MAX_STEPS),
        whole_number("seed", seed, 0, MAX_SEED),
    )
    R = network.build(whole_number("width", width, 1, network.MAX_WIDTH), seed)
    return Prior(training.fit(R.to(resolve_device(device)), loss, steps, seed, progress), family)
