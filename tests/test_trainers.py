"""Every trainer and `load` of a network follows `device`, and a trainer shows `progress`."""

import numpy as np
import pytest
import torch
import transformers

from icml25.papers import (
    counting,
    door,
    fql,
    fuse_unet,
    intertwined_ssl,
    lora_one,
    sharp,
    subgoal_search,
    tpp_snn,
    verbal_ts,
)
from pretend_gpu import PretendGPU, on_gpu, tensors
from released.uses import Count

IMAGES = np.random.default_rng(0).random((4, 16, 16))
ROWS = IMAGES[0, :, :4]
LOG = {"observations": ROWS, "next_observations": ROWS, "actions": ROWS, "rewards": ROWS[:, 0]}


class SinglePrecisionGPU(PretendGPU):
    """Like Apple's, it has no float64."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = super().__torch_function__(function, types, args, kwargs)
        wide = (x for x in tensors(result) if x.dtype in (torch.float64, torch.complex128))
        assert not any(map(on_gpu, wide)), f"{function.__name__} made float64 on the device"
        return result


def aligned(**options):
    sizes = {"vocab_size": 5, "n_embd": 4, "n_layer": 1, "n_head": 1}
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes))
    return door.align(model, [([1], [2], [3])], [([2], [4])], steps=2, **options)


def network():
    return torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.ReLU(), torch.nn.Linear(8, 2))


def adapted(**options):
    batches = [{"x": torch.tensor(ROWS).float()}] * 3
    return lora_one.lora_one(network(), batches, lambda m, b: m(b["x"]).std(), 2, **options)


# How to train each, and how to use what can be saved.
TRAINERS = {
    "counting": (lambda **o: counting.train_counter("dot", 3, 4, 3, 3, steps=2, **o), None),
    "door": (aligned, None),
    "fql": (
        lambda device, **o: fql.FQL(hidden=(8,) * 4, device=device).fit(
            LOG | {"masks": np.ones(16)}, 2, **o
        ),
        lambda agent: agent.act(ROWS),
    ),
    "fuse-unet": (
        lambda **o: fuse_unet.train_segmenter(IMAGES, IMAGES > 0.5, steps=2, width=2, **o),
        lambda segmenter: segmenter.predict(IMAGES[0]),
    ),
    "intertwined-ssl": (
        lambda **o: intertwined_ssl.pretrain(IMAGES, patch=4, width=16, depth=1, steps=2, **o),
        lambda backbone: backbone(IMAGES),
    ),
    "lora-one": (adapted, None),
    "sharp": (
        lambda **o: sharp.train_prior(IMAGES, sharp.Degradations("lines"), steps=2, width=2, **o),
        lambda prior: sharp.reconstruct(IMAGES[0], sharp.blur(0.5), prior, steps=2),
    ),
    "subgoal-search": (
        lambda **o: subgoal_search.train([Count(5)], 2, width=4, **o),
        lambda policy: subgoal_search.solve(Count(5), policy),
    ),
    "tpp-snn": (lambda **o: tpp_snn.convert(network(), ROWS, steps=8, **o), None),
    "verbal-ts": (
        lambda **o: verbal_ts.fit(ROWS, ["up", "down"] * 8, encoder=None, steps=2, **o),
        lambda generator: generator.generate("up"),
    ),
}


@pytest.mark.parametrize("slug", TRAINERS)
def test_a_trainer_and_its_load_use_the_device_and_progress_is_shown(slug, tmp_path, capsys):
    train, use = TRAINERS[slug]
    with SinglePrecisionGPU() as gpu:
        trained = train(device="cuda", progress=True)
        assert gpu.operations > 100 and f"{slug}: " in capsys.readouterr().err
        if use:
            trained.save(tmp_path / "saved")
            loaded, gpu.operations = type(trained).load(tmp_path / "saved", device="cuda"), 0
            use(loaded)
            assert gpu.operations > 10
