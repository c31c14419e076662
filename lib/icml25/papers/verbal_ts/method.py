"""VerbalTS: queries that read a caption, and a diffusion model that obeys what they find."""

from typing import Any

import torch
from torch import Tensor, nn

from icml25.papers.verbal_ts.diffusion import STAGES, STEPS, Schedule, stage_width
from icml25.papers.verbal_ts.estimator import Config, Estimator
from icml25.papers.verbal_ts.readers import Texts

SAMPLERS = ("ddpm", "ddim")


class Focus(nn.Module):
    """A set of learned queries, which read the tokens through a two-layer Transformer decoder."""

    def __init__(self, count: int, width: int, heads: int, hidden: int) -> None:
        super().__init__()
        self.queries = nn.Parameter(torch.randn(1, count, width))
        self.layers = nn.ModuleList(
            nn.TransformerDecoderLayer(width, heads, hidden, 0.0, "gelu", batch_first=True)
            for _ in range(2)
        )

    def forward(self, tokens: Tensor, padding: Tensor) -> Tensor:
        found = self.queries.expand(len(tokens), -1, -1)
        for layer in self.layers:
            found = layer(found, tokens, memory_key_padding_mask=padding)
        return found


class MultiFocal(nn.Module):
    """The text processor: a query for each variable, each patch size and each stage."""

    def __init__(self, reader: nn.Module, width: int, config: Config, stages: int = STAGES) -> None:
        super().__init__()
        self.reader, self.out = reader, nn.Linear(width, config.width)
        counts = config.variables, len(config.patches), stages
        self.foci = nn.ModuleList(Focus(n, width, config.heads, config.hidden) for n in counts)

    def forward(self, texts: Texts) -> Tensor:
        """The conditions, as [caption, stage, variable, size, width]."""
        tokens = self.reader(texts)
        variable, size, stage = (focus(tokens, texts.padding) for focus in self.foci)
        return self.out(stage[:, :, None, None] + variable[:, None, :, None] + size[:, None, None])


class Model(nn.Module):
    """A noise estimator, and the processor that turns what is asked for into its conditions."""

    def __init__(self, config: Config, processor: nn.Module) -> None:
        super().__init__()
        self.estimator, self.processor, self.schedule = Estimator(config), processor, Schedule()

    def predict_noise(self, x: Tensor, t: Tensor, conditions: Tensor) -> Tensor:
        """The noise in x, by the condition for each example's stage."""
        config, alpha_bar = self.estimator.config, self.schedule.alpha_bar[t]
        every = conditions.expand(-1, STAGES, config.variables, len(config.patches), -1)
        condition = every[torch.arange(len(x), device=x.device), t // stage_width()]
        v = self.estimator(x, t, condition)  # v-prediction (Salimans and Ho, 2022)
        return (1 - alpha_bar).sqrt() * x + alpha_bar.sqrt() * v

    def loss(
        self, x_0: Tensor, texts: Texts, t: Tensor, eps: Tensor, known: Tensor | float = 1
    ) -> Tensor:
        """The squared error in the predicted noise, weighted into the loss of v-prediction.

        `known` is 0 where a value only fills a gap.
        """
        x_t = self.schedule.add_noise(x_0, t, eps)
        eps_pred = self.predict_noise(x_t, t, self.processor(texts))
        return (known * (eps_pred - eps).square() / self.schedule.alpha_bar[t]).mean()

    @torch.no_grad()
    def sample(self, conditions: Tensor, length: int, seed: int, sampler: str = "ddpm") -> Tensor:
        """[step, example, variable, time]: the whole path from pure noise to the series."""
        rng = torch.Generator().manual_seed(seed)
        shape = STEPS + 1, len(conditions), self.estimator.config.variables, length
        x, *z = torch.randn(shape, generator=rng).to(conditions.device)
        path = [x]
        for step in reversed(range(STEPS)):
            t = torch.full((len(x),), step, device=x.device)
            eps_pred = self.predict_noise(x, t, conditions)
            if sampler == "ddim":
                x = self.schedule.ddim(x, t, eps_pred)
            else:
                x = self.schedule.ddpm(x, t, eps_pred, z[step])
            path.append(x)
        return torch.stack(path)


@torch.no_grad()
def attention(processor: MultiFocal, texts: Texts) -> Tensor:
    """[caption, query, token]: where each query looks, averaged over its heads and layers."""
    seen: list[Tensor] = []

    def keep(module: nn.Module, args: Any, options: dict[str, Any]) -> None:
        seen.append(module.forward(*args, **options | {"need_weights": True})[1])

    hooks = [
        module.register_forward_pre_hook(keep, with_kwargs=True)
        for name, module in processor.foci.named_modules()
        if name.endswith("multihead_attn")
    ]
    try:
        processor(texts)
    finally:
        for hook in hooks:
            hook.remove()
    return (torch.cat(seen[::2], 1) + torch.cat(seen[1::2], 1)) / 2
