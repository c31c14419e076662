"""From captions to a vector for each token: by a frozen language model, or by learned words."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from icml25.data.arrays import require_memory
from icml25.data.pretrained import loading
from icml25.errors import InputError
from icml25.papers.verbal_ts.estimator import attention_layer, sinusoidal

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MAX_TOKENS = 512
SENTENCES = 8  # later sentences share the last one's number
# Chinese and Japanese put no spaces between words, so each of their characters is a token.
HAN = r"\u3040-\u30ff\u3400-\u9fff"
TOKEN = re.compile(rf'(?:[^\s.,;:!?()"“”。、，{HAN}]|(?<=\d)[.,](?=\d))+|[.!?。{HAN}]')
STOPS = frozenset(".!?。")


class Texts(NamedTuple):
    """`tokens` is [caption, token, ...]. `padding` is true where there is nothing to read."""

    tokens: Tensor
    padding: Tensor

    def rows(self, chosen: Any) -> "Texts":
        """Some of the captions."""
        return Texts(self.tokens[chosen], self.padding[chosen])

    def to(self, device: Any) -> "Texts":
        """The same, on a device."""
        return Texts(self.tokens.to(device), self.padding.to(device))


class Captions(NamedTuple):
    """The captions of many examples. Each distinct text is held once, in the row `which` names."""

    texts: Texts
    which: Tensor

    def of(self, examples: Any) -> Texts:
        """The texts of some of the examples."""
        return self.texts.rows(self.which[examples])


def read(
    captions: Sequence[str], encoder: str | None, known: Sequence[str], device: str
) -> Captions:
    """The captions as a pretrained `encoder`'s states, or with None as `known` words' numbers."""
    rows = {text: row for row, text in enumerate(dict.fromkeys(captions))}
    texts = embed(list(rows), encoder, device) if encoder else spell(list(rows), known)
    return Captions(texts.to(device), torch.tensor([rows[c] for c in captions], device=device))


def words(caption: str) -> list[str]:
    """A caption's words and full stops, in lower case."""
    return TOKEN.findall(caption.casefold())


def vocabulary(captions: Sequence[str]) -> list[str]:
    """Every word that the captions use."""
    return sorted({word for caption in captions for word in words(caption)})


def spell(captions: Sequence[str], known: Sequence[str]) -> Texts:
    """Each token's number in `known`, and its sentence's. Unknown words count as padding."""
    number, rows = {word: i + 1 for i, word in enumerate(known)}, []
    for caption in captions:
        found = words(caption)
        _check_length(caption, len(found))
        sentence = np.cumsum([0, *(word in STOPS for word in found[:-1])]).clip(max=SENTENCES - 1)
        rows.append(torch.tensor(np.c_[[number.get(word, 0) for word in found], sentence]))
    tokens = pad_sequence(rows, batch_first=True)
    return Texts(tokens, tokens[..., 0] == 0)


@torch.no_grad()
def embed(captions: Sequence[str], name: str, device: str) -> Texts:
    """The last hidden states of the pretrained model `name`, in half precision."""
    tokenizer, model = _pretrained(name)
    ids = tokenizer(list(captions), verbose=False)["input_ids"]
    for caption, row in zip(captions, ids, strict=True):
        _check_length(caption, len(row), min(MAX_TOKENS, tokenizer.model_max_length))
    lengths = torch.tensor([len(row) for row in ids])
    padding = torch.arange(int(lengths.max())) >= lengths[:, None]
    require_memory("Reading the captions", 2 * padding.numel() * model.config.hidden_size)
    states = torch.zeros(*padding.shape, model.config.hidden_size, dtype=torch.float16)
    for length in lengths.unique().tolist():  # captions of one length need no padding
        for rows in torch.nonzero(lengths == length)[:, 0].split(64):
            batch = torch.tensor([ids[row] for row in rows], device=device)
            states[rows, :length] = model.to(device)(batch).last_hidden_state.half().cpu()
    return Texts(states, padding)


class Words(nn.Module):
    """Learned vectors for a word and its sentence, with one layer of attention for context."""

    def __init__(self, known: int, width: int) -> None:
        super().__init__()
        self.word, self.sentence = nn.Embedding(known + 1, width), nn.Embedding(SENTENCES, width)
        self.context = attention_layer(width, 2, 2 * width)

    def forward(self, texts: Texts) -> Tensor:
        x = self.word(texts.tokens[..., 0]) + self.sentence(texts.tokens[..., 1])
        x = x + sinusoidal(x.shape[1], x.shape[2], x.device) / 2
        return self.context(x, src_key_padding_mask=texts.padding)


class Projection(nn.Module):
    """A small network on top of a frozen language model's states."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(inputs, 2 * width),
            nn.LayerNorm(2 * width),
            nn.LeakyReLU(0.2),
            nn.Linear(2 * width, width),
        )

    def forward(self, texts: Texts) -> Tensor:
        return self.layers(texts.tokens.float())


def reader(texts: Texts, width: int) -> nn.Module:
    """A new reader of the kind that these training texts need."""
    if texts.tokens.is_floating_point():
        return Projection(texts.tokens.shape[-1], width)
    return Words(int(texts.tokens[..., 0].max()), width)


def pooled(tokens: Tensor, padding: Tensor) -> Tensor:
    """The mean of each caption's tokens."""
    return tokens.masked_fill(padding[..., None], 0).sum(1) / (~padding).sum(1, keepdim=True)


@lru_cache(1)
def _pretrained(name: str) -> tuple[Any, Any]:
    with loading(name) as transformers:
        model = transformers.AutoModel.from_pretrained(name, dtype="float32")
        # Of T5 and its like we need the encoder, and of CLIP and its like the half for text.
        model = model.get_encoder() if hasattr(model, "decoder") else model
        model = getattr(model, "text_model", model)
        return transformers.AutoTokenizer.from_pretrained(name), model.eval()


def _check_length(caption: str, tokens: int, most: int = MAX_TOKENS) -> None:
    if tokens > most:
        raise InputError(f"The caption {caption!r:.40} is over the limit of {most} tokens.")
