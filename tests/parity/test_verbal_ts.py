"""VerbalTS against the outputs of its authors' code."""

import re

import numpy as np
import torch
from torch import nn

import parity_cases
from icml25.papers.verbal_ts import evaluator, readers
from icml25.papers.verbal_ts.diffusion import Schedule, stage_width
from icml25.papers.verbal_ts.estimator import Config, Estimator
from icml25.papers.verbal_ts.method import MultiFocal

ESTIMATOR_NAMES = {
    r"diffusion_embedding.projection1": "step.0",
    r"diffusion_embedding.projection2": "step.2",
    r"side_encoder.var_emb.weight": "names",
    r"output_projection1": "out",
    r"ts_downsample.(\d).value_embedding.0": r"embed.\1",
    r"side_downsample.(\d).value_embedding.0": r"place.\1",
    r"patch_decoder.(\d).linear": r"decode.\1",
    r"multipatch_mixer": "mix",
    r"residual_layers": "blocks",
    r"diffusion_projection": "step",
    r"side_projection": "place",
    r"mid_projection": "middle",
    r"output_projection": "out",
    r"time_layer.layers.0": "along",
    r"feature_layer.layers.0": "across",
    r"adaLN_modulation.1": "adapter",
}


def run_steps(num_steps, beta_start, beta_end, schedule, **arrays):
    assert schedule == "quad"
    ours = Schedule(num_steps, beta_start, beta_end)
    x, eps, z, t = (torch.tensor(arrays[name]) for name in ("x", "eps", "z", "t"))
    return {
        "alpha_bar": ours.alpha_bar.flatten(),
        "noised": ours.add_noise(x, t, eps),
        "ddpm": ours.ddpm(x, t, eps, z),
        "ddim": ours.ddim(x, t, eps),
    }


@torch.no_grad()
def run_estimator(config, x, condition, t, weights):
    names = "channels blocks heads feed_forward step_embedding time_embedding variable_embedding"
    ours = Estimator(
        Config(len(x[0]), tuple(config["patch_sizes"]), *map(config.get, names.split()))
    )
    state = {}
    for name, value in weights.items():
        for theirs, new in ESTIMATOR_NAMES.items():
            name = re.sub(theirs, new, name)
        state[name] = torch.tensor(value).view_as(ours.get_parameter(name))
    ours.load_state_dict(state)
    return {"noise": ours.eval()(*map(torch.tensor, (x, t, condition)))}


class Given(nn.Module):
    def forward(self, texts):
        return texts.tokens


@torch.no_grad()
def run_processor(num_steps, stages, tokens, t, weights):
    w, tokens = {name: torch.tensor(value) for name, value in weights.items()}, torch.tensor(tokens)
    hidden = len(w["var_cross_attn.layers.0.linear1.bias"])
    patches = (1,) * w["scale_emb"].shape[1]
    sizes = Config(w["var_emb"].shape[1], patches, len(w["proj_out.bias"]), heads=8, hidden=hidden)
    ours = MultiFocal(Given(), tokens.shape[2], sizes, stages).eval()
    layers = {name.removeprefix("var_cross_attn."): v for name, v in w.items() if "attn" in name}
    for focus, queries in zip(ours.foci, ("var_emb", "scale_emb", "step_emb"), strict=True):
        focus.load_state_dict(layers | {"queries": w[queries]})
    ours.out.load_state_dict({"weight": w["proj_out.weight"], "bias": w["proj_out.bias"]})
    every = ours(readers.Texts(tokens, torch.zeros(tokens.shape[:2], dtype=bool)))
    return {"condition": every[range(len(t)), torch.tensor(t) // stage_width(num_steps, stages)]}


RUNNERS = {
    "diffusion-steps": run_steps,
    "stage-index": lambda num_steps, stages: {"width": stage_width(num_steps, stages)},
    "frechet": lambda a, b: {"distance": evaluator.frechet(np.array(a), np.array(b))},
    "cttp-loss": lambda series_embedding, text_embedding: {
        "loss": evaluator.contrastive_loss(*map(torch.tensor, (series_embedding, text_embedding)))
    },
    "noise-estimator": run_estimator,
    "text-processor": run_processor,
}


@parity_cases.each_case("verbal-ts")
def test_parity(case):
    parity_cases.check(case, RUNNERS)
