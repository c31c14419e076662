"""Intertwined content and position: windows, masks, the loss, the detector and the public API."""

import math

import numpy as np
import pytest
import torch
from scipy import stats

from icml25.errors import InputError
from icml25.papers.intertwined_ssl import (
    Backbone,
    PositionField,
    PositionMask,
    data,
    detection,
    experiments,
    masks,
    method,
    pretrain,
    views,
    windows,
)
from icml25.papers.intertwined_ssl.data import Scenes
from icml25.papers.intertwined_ssl.detection import Found
from icml25.papers.intertwined_ssl.networks import Shape, ViT
from icml25.papers.intertwined_ssl.views import Config

TINY = Shape(channels=1, patch=2, side=6, width=16, depth=1)
SMALL = {"patch": 2, "width": 16, "depth": 1, "steps": 2}


@pytest.fixture
def rng():
    torch.manual_seed(0)
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def composed():
    return data.compose("digits", "train", 96, 0)


def test_a_window_on_the_pixel_grid_is_a_slice_and_a_reversed_one_is_its_mirror(rng):
    image = torch.rand(1, 2, 8, 8)
    corners = torch.tensor([[[2, 1, 6, 4], [6, 1, 2, 4]]]) / 8
    plain, flipped = windows.cut(image, corners, 3, 4)[0]
    assert torch.allclose(plain, image[0, :, 1:4, 2:6], atol=1e-6)
    assert torch.allclose(flipped, plain.flip(-1), atol=1e-6)


def test_each_images_crops_move_together_and_cover_a_share_s_of_the_field(rng):
    crops = windows.random_windows((4000, 10), (0.2, 1.0), rng)
    placed = windows.place(crops, windows.enclosing(crops), rng)
    scale = (placed[..., 2:] - placed[..., :2]) / (crops[..., 2:] - crops[..., :2])
    shift = placed[..., :2] - scale * crops[..., :2]
    assert np.allclose(scale, scale[:, :1, :1]) and np.allclose(shift, shift[:, :1])
    assert len(np.unique(scale[:, 0, 0].round(9))) > 3990
    assert placed.min() >= 0 and placed.max() <= 1 + 1e-12
    A = windows.enclosing(placed)[:, 0]
    s = (A[:, 2:] - A[:, :2]).prod(-1)
    assert s.min() >= 0.2 and stats.kstest(s, stats.beta(2, 5, 0.2, 0.8).cdf).pvalue > 0.01


def test_shared_points_agree_in_the_field_and_not_in_a_table():
    gaps = experiments.agreement(20, 1).metrics
    assert gaps["field"] < 1e-10 and gaps["table"] > 1


def test_a_cross_is_whole_rows_and_columns(rng):
    for mask in masks.crosses(50, 12, 6, rng):
        assert mask.any() and np.array_equal(mask, mask.all(1)[:, None] | mask.all(0))


@pytest.mark.parametrize("shape", masks.SHAPES.values())
def test_a_mask_hides_a_tenth_to_a_half(shape, rng):
    shares = shape(4000, 14, 14, rng).mean((1, 2))
    assert np.quantile(shares, [0.1, 0.5, 0.9]) == pytest.approx([0.14, 0.3, 0.46], abs=0.5 / 14)


def test_position_masks_go_to_the_half_that_the_base_leaves_whole():
    base, both = (
        views.draw(32, 6, experiments.ARMS[arm], np.random.default_rng(0), "cpu")
        for arm in ("base", "both")
    )
    assert torch.equal(base.content_mask, both.content_mask) and not base.position_mask.any()
    content, position = both.content_mask.any(-1), both.position_mask.any(-1)
    assert torch.equal(content, ~position) and position.all(1).sum() == 16


def test_every_arm_gets_the_same_crops_and_the_same_first_transformer():
    configs = experiments.ARMS.values()
    drawn = [views.draw(4, 6, config, np.random.default_rng(0), "cpu") for config in configs]
    starts = [method.Distillation(TINY, config, 0).student.vit.embed.weight for config in configs]
    assert all(torch.equal(one.windows, drawn[0].windows) for one in drawn)
    assert all(torch.equal(start, starts[0]) for start in starts)


def test_without_positions_a_shuffle_only_shuffles_the_features(rng):
    vit, content, order = ViT(TINY), torch.randn(1, 36, 16), torch.randperm(36)
    plain, shuffled = vit(content, 0), vit(content[:, order], 0)
    assert torch.allclose(plain[:, 1:][:, order], shuffled[:, 1:], atol=1e-5)
    table = torch.randn(36, 16)
    assert not torch.allclose(vit(content, table)[:, 0], vit(content[:, order], table)[:, 0])


def test_the_student_cannot_see_masked_content(rng):
    student = method.Learner(TINY, Config())
    drawn = views.draw(2, 6, Config(), rng, "cpu")
    crops, placed = torch.rand(2, 2, 1, 12, 12), drawn.placed[:, :2]
    hidden = drawn.content_mask.view(2, 2, 1, 6, 6).repeat_interleave(2, 3).repeat_interleave(2, 4)
    seen = student(crops, placed, drawn)
    assert torch.allclose(seen, student(crops + hidden, placed, drawn))
    assert not torch.allclose(seen, student(crops + ~hidden, placed, drawn))


def test_balanced_targets_use_every_prototype_even_when_one_is_everyones_favourite(rng):
    scores = 0.05 * torch.randn(500, 8) + 0.3 * (torch.arange(8) == 0)
    shares = method.sinkhorn(scores, 0.04)
    assert torch.allclose(shares.sum(1), torch.ones(500))
    assert shares.mean(0).tolist() == pytest.approx([1 / 8] * 8, abs=0.01)


def test_koleo_on_the_corners_of_a_square():
    corners = torch.tensor([[2.0, 0], [0, 1], [-1, 0], [0, -3]])
    assert method.koleo(corners) == pytest.approx(-math.log(math.sqrt(2)))


def test_the_image_term_is_a_mean_over_pairs_of_different_crops(rng, monkeypatch):
    model, seen = method.Distillation(TINY, Config(batch=4), 0), {}
    for name in ("teacher_probs", "student_log_probs"):

        def spy(term, features, name=name, real=getattr(model, name)):  # noqa: B008
            seen[name, term] = real(term, features)
            return seen[name, term]

        monkeypatch.setattr(model, name, spy)
    drawn = views.draw(4, 6, model.config, rng, "cpu")
    terms = model(torch.rand(4, 1, 12, 12), drawn)
    p, log_q = seen["teacher_probs", "image"], seen["student_log_probs", "image"]
    pairs = [-(p[:, a] * log_q[:, b]).sum(-1) for a in range(2) for b in range(10) if a != b]
    assert torch.isclose(terms["image"], torch.stack(pairs).mean())
    errors = -(seen["teacher_probs", "position"] * seen["student_log_probs", "position"]).sum(-1)
    each = [crop.mean() for crop in errors.split(drawn.position_mask[2:].sum(-1).ravel().tolist())]
    assert torch.isclose(terms["position"], sum(each) / 8)  # four of the eight crops have the term


def test_the_teacher_moves_only_by_following_the_student(rng):
    model = method.Distillation(TINY, Config(batch=4, momentum=0.75), 0)
    before = model.teacher.field.grid.clone()
    next(method.train(model, torch.rand(8, 1, 12, 12), 10, 0))
    student = model.student.field.grid
    assert not torch.equal(student, before)
    assert torch.allclose(model.teacher.field.grid, 0.75 * before + 0.25 * student, atol=1e-6)


def test_a_scenes_ink_lies_in_its_boxes_and_touches_their_sides(composed):
    for (picture,), boxes, labels in zip(*composed, strict=True):
        boxed = np.zeros_like(picture, bool)
        for left, top, right, bottom in boxes[labels >= 0].astype(int):
            item = picture[top:bottom, left:right]
            assert all(side.any() for side in (item[0], item[-1], item[:, 0], item[:, -1]))
            boxed[top:bottom, left:right] = True
        assert not picture[~boxed].any()


def test_average_precision_on_a_known_ranking():
    boxes = np.array([[[0, 0, 10, 10], [20, 20, 30, 30]]], float)
    truth = Scenes(np.zeros((1, 1, 48, 48)), boxes, np.zeros((1, 2), int))
    guesses = np.array([[boxes[0, 0], [35, 0, 45, 10], boxes[0, 1]]])  # a hit, a miss, a hit
    found = Found(guesses, np.zeros((1, 3), int), np.array([[0.9, 0.8, 0.7]]))
    expected = 100 * (51 + 50 * 2 / 3) / 101
    assert detection.average_precision(found, truth) == pytest.approx((expected, expected))
    assert detection.average_precision(found._replace(labels=found.labels + 1), truth) == (0, 0)


def test_a_dropped_box_drops_no_other():
    boxes = np.array([[[x, 0, x + 10, 10] for x in (4, 0, 8)]], float)
    found = detection.suppress(Found(boxes, np.zeros((1, 3), int), np.array([[0.8, 0.9, 0.7]])))
    assert found.scores.tolist() == [[0.9, 0, 0.7]] and found.boxes[0, :, 0].tolist() == [0, 4, 8]


def test_the_targets_decode_to_the_true_boxes(composed):
    heat, labels, box = map(torch.tensor, detection.targets(composed, 6))
    logits = (0.99 * heat[..., None] * torch.eye(data.CLASSES)[labels]).logit(1e-6)

    def oracle(rows):
        return logits[rows[:, 0]], box[rows[:, 0]]

    oracle.vit = ViT(Shape())
    rows = torch.arange(len(heat))[:, None].expand(-1, data.SIDE)
    assert detection.average_precision(detection.detect(oracle, rows), composed)[1] > 90


def test_fine_tuning_moves_a_copy_of_the_whole_backbone(composed, rng):
    vit, positions = ViT(Shape(width=16, depth=1)).requires_grad_(False), torch.randn(64, 16)
    detector = detection.Detector(vit, positions)
    detection.fine_tune(detector, torch.tensor(composed.pixels), composed, 3, 0)
    pairs = zip((positions, *vit.parameters()), detector.parameters(), strict=False)
    assert not any(torch.equal(old, new) for old, new in pairs)


def test_a_field_from_the_first_release_keeps_its_scale_in_evaluation(rng):
    field, grid = PositionField(8).eval(), torch.randn(8, 50, 50)
    field.load_state_dict({"field.grid": grid})
    middle = 0.5 + torch.tensor([[[-1, -1, 1, 1]]]) / 7
    expected = windows.cut(grid[None], middle, 3, 3).flatten(3).mT
    torch.testing.assert_close(field([[[0, 0, 1, 1]]], 3, 3), expected)


def test_a_backbone_is_seeded_saves_whole_and_can_be_fine_tuned(rng, tmp_path):
    images = rng.integers(256, size=(4, 3, 8, 8), dtype=np.uint8)
    state = torch.get_rng_state()
    with torch.no_grad():
        backbone = pretrain(images, **SMALL)
    assert torch.equal(state, torch.get_rng_state())
    features = backbone(images)
    assert features.shape == (4, 16, 4, 4)
    assert torch.allclose(features, pretrain(images / 255, **SMALL)(images / 255), atol=1e-4)
    backbone.save(tmp_path / "backbone.safetensors")
    assert torch.equal(Backbone.load(tmp_path / "backbone.safetensors")(images), features)
    features[:, 0].sum().backward()
    assert all(weight.grad.any() for weight in backbone.parameters())
    with pytest.raises(InputError, match="takes 3 channel"):
        backbone(images[:, :2])


def test_images_are_taken_in_any_layout_depth_and_size(rng):
    images = rng.integers(256, size=(4, 3, 8, 8), dtype=np.uint8)
    backbone, last = pretrain(images, **SMALL), np.moveaxis(images, 1, -1)
    for same in (
        last,
        list(last),
        images.astype(int),
        1.0 * images,
        images.astype(np.uint16) * 257,
    ):
        torch.testing.assert_close(backbone(same), backbone(images))
    spoilt = images / 255
    spoilt[0, 0, 0, :2] = np.nan, 1e6
    torch.testing.assert_close(pretrain(spoilt, **SMALL).spread, backbone.spread, atol=0.01, rtol=0)
    mixed = [last[0], last[1, :, :7], last[2, ..., 0].repeat(2, axis=0)]
    assert pretrain(mixed, **SMALL)(mixed).shape == (3, 16, 4, 4)


@pytest.mark.parametrize(
    ("images", "cause"),
    [
        (np.ones((8, 8)), "The shape is"),
        (np.ones((1, 8, 8)), "number of images"),
        (np.ones((4, 8, 8)), "flat colour"),
        (np.full((4, 8, 8), 2000.0), "from 2000 to 2000"),
        (np.full((4, 8, 8), np.nan), "missing"),
        (["a.png", "b.png"], "Read any files"),
        (np.broadcast_to(0.0, (10**10, 64, 64)), "GB of memory"),
    ],
)
def test_bad_images_are_refused_by_name(images, cause):
    with pytest.raises(InputError, match=cause):
        pretrain(images, **SMALL)


def test_the_field_module_moves_only_in_training_and_follows_a_flip(rng):
    field, crops = PositionField(8), [[[0.1, 0.2, 0.7, 0.9], [0.7, 0.2, 0.1, 0.9]]]
    plain, flipped = field(crops, 3, 4)[0].view(2, 3, 4, 8)
    assert torch.allclose(plain, flipped.flip(1), atol=1e-5)
    assert not torch.equal(field(crops, 3, 4), field(crops, 3, 4))
    first, second = field(crops * 2, 3, 4, seed=7)
    assert torch.equal(field([crops[0][:1]], 3, 4, seed=7)[0, 0], first[0])
    assert not torch.equal(first, second)
    assert torch.equal(field.eval()(crops, 3, 4), field(crops, 3, 4))
    with pytest.raises(InputError, match="fractions"):
        field([[[0, 0, 224, 224]]], 3, 4)


def test_the_mask_module_masks_only_in_training(rng):
    hide, positions = PositionMask(8), torch.randn(3, 2, 24, 8)
    masked, mask = hide(positions, 4, 6)
    assert mask.any(-1).all() and not mask.all(-1).any()
    assert torch.equal((masked != positions).any(-1), mask)
    assert torch.equal(hide.eval()(positions, 4, 6)[0], positions)
    with pytest.raises(InputError, match="class token"):
        hide(torch.randn(3, 25, 8), 4, 6)
