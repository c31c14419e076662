"""The simulated task, its networks, and the study's trials and rules."""

from itertools import product

import numpy as np
import pytest
import torch

from icml25.data.images import load_images
from icml25.errors import InputError
from icml25.harness.claims import judge
from icml25.harness.trials import Result, Results
from icml25.nn.checkpoints import SECONDS_VARIABLE, saving_to
from icml25.papers.spmc import data, experiments, federation, networks, study


def test_the_cnn_is_the_same_in_onednns_layout():
    model, x = networks.simple_cnn(0), torch.rand(5, 1, 32, 32, generator=torch.manual_seed(0))
    fast, plain = model(x), model.head(model.features(x.repeat(1, 3, 1, 1)))
    torch.testing.assert_close(fast, plain)
    found, expected = (
        torch.autograd.grad(out.square().sum(), list(model.parameters())) for out in (fast, plain)
    )
    torch.testing.assert_close(found, expected)


def test_a_crop_is_a_shift_of_up_to_four_pixels_over_black():
    pixels = torch.zeros(2000, 1, 32, 32)
    pixels[..., 16, 16] = 1
    crops = data.cropped(data.normalised(pixels), np.random.default_rng(0)) * data.STD + data.MEAN
    torch.testing.assert_close(crops.sum((1, 2, 3)), torch.ones(2000), atol=1e-4, rtol=0)
    places = {tuple(place) for place in (crops > 0.5).nonzero()[:, 2:].tolist()}
    assert places == set(product(range(12, 21), repeat=2))


def test_the_authors_attack():
    task = data.benchmark("large digits", 1200, 0)
    assert [client.augment for client in task.clients] == [data.cropped] * 7 + [None] * 3
    x, y = (torch.cat([client[part] for client in task.clients[7:]]) for part in (0, 1))
    hit = (x[:, 0] != x[:, 1]).flatten(1).any(1)
    assert 0.23 < hit.float().mean() < 0.37 and (y[hit] == data.TARGET).all()
    changed = task.triggered != task.clean.inputs
    assert len(changed) == 500 and (task.triggered[changed] == 1).all()
    assert changed.any(0).nonzero().tolist() == [
        [0, row, column] for row in (0, 2) for column in (0, 1, 2, 4, 5, 6)
    ]


def test_the_trigger_is_twelve_pixels_of_a_copy():
    blank = np.zeros((1, 28, 28))
    rows, columns = np.nonzero(data.stamp(blank)[0])
    assert (len(rows), set(rows), set(columns)) == (12, {0, 2}, {0, 1, 2, 4, 5, 6})
    assert not blank.any()


def test_the_partition_is_skewed_and_uses_every_image_once():
    labels = load_images("digits", "train").labels
    held = data.partition(labels, np.random.default_rng(0))
    assert sorted(np.concatenate(held)) == list(range(len(labels)))
    assert np.mean([np.bincount(labels[rows]).max() / len(rows) for rows in held]) > 0.25


def test_only_the_last_clients_are_poisoned_and_the_target_is_not_counted():
    clean, dirty = (data.toy("digits", 1200, count, 0) for count in (0, 3))
    changed = [
        (a.inputs != b.inputs).flatten(1).any(1)
        for a, b in zip(clean.clients, dirty.clients, strict=True)
    ]
    assert [bool(rows.any()) for rows in changed] == [False] * 7 + [True] * 3
    assert 0.23 < torch.cat(changed[7:]).float().mean() < 0.37
    assert (dirty.clients[-1][1][changed[-1]] == data.TARGET).all()
    assert len(dirty.triggered) == (dirty.clean[1] != data.TARGET).sum()


def test_each_example_is_read_once_an_epoch():
    plan = federation.Local(epochs=3, batch_size=4).batches(10, np.random.default_rng(0))
    assert plan.shape == (8, 4)
    assert np.bincount(plan.ravel()[:30]).tolist() == [3] * 10


@pytest.mark.parametrize(("size", "steps"), [(10, 6), (3, 0)])
def test_the_authors_drop_an_epochs_short_batch(size, steps):
    local = federation.Local(epochs=3, batch_size=4, drop_last=True)
    plan = local.batches(size, np.random.default_rng(0))
    assert plan.shape == (steps, 4)
    assert all(len(set(epoch)) == 8 for epoch in plan.reshape(-1, 8))


def test_a_federation_goes_on_from_its_last_round(tmp_path, monkeypatch):
    def trial(rounds):
        return experiments.benchmark("digits", 800, rounds, 1, "spmc", True, seed=0).arrays

    whole = trial(2)
    monkeypatch.setenv(SECONDS_VARIABLE, "0")
    for rounds in (1, 2):
        with saving_to(tmp_path):
            resumed = trial(rounds)
        assert list(tmp_path.glob("*.pt"))
    np.testing.assert_array_equal(resumed["geometry"], whole["geometry"])


def test_the_attack_works_only_with_poison():
    arm = {"rule": "fedavg", "purifiers": "none", "seed": 0}
    clean, dirty = (
        experiments.toy("digits", 1000, 8, 10, poisoned=count, **arm).metrics for count in (0, 3)
    )
    assert min(clean["accuracy"], dirty["accuracy"]) > 85
    assert clean["attack"] < 40 and dirty["attack"] > 80


def test_a_diverged_run_is_a_result(monkeypatch):
    monkeypatch.setattr(experiments, "Local", lambda epochs: federation.Local(epochs, lr=1e30))
    outcome = experiments.toy("digits", 300, 3, 10, "spmc", "all", 3, seed=0)
    assert outcome.metrics["diverged"] and outcome.arrays["curve"].shape == (4, 2)


@pytest.mark.parametrize(
    ("defended", "undefended", "verdict"),
    [(10, 95, "supported"), (99, 95, "not supported"), (10, 15, "inconclusive")],
)
def test_the_rules_can_go_each_way(defended, undefended, verdict):
    plan = study.STUDY.plan("full")

    def invented(key, trial):
        attack = defended if trial.settings["rule"] == "spmc" else undefended
        curve = np.tile([100 - attack / 10 - 20 * (attack == 99), attack], (50, 1))
        arrays = {"curve": curve, "weights": np.full((50, 10), attack / 1000)}
        name, metrics = trial.function.__name__, {"attack": attack}
        return Result(key, name, trial.settings, trial.seed, {"x": ""}, metrics, arrays, 0, "", {})

    results = Results([invented(*item) for item in plan.trials.items()])
    entries = [judge(claim, results, plan.settings) for claim in study.CLAIMS]
    assert {entry["verdict"] for entry in entries} == {verdict}


@pytest.mark.parametrize("setting", [{"poisoned": "0,3"}, {"size": 50}, {"images": "cats"}])
def test_bad_settings_are_refused(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        study.STUDY.plan("quick", settings=setting)
