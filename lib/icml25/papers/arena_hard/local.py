"""Pretrained models on this machine: one that answers questions, and one that embeds prompts."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from icml25.data.checks import whole_number
from icml25.data.pretrained import loading
from icml25.errors import DataWarning, InputError

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"


class LocalModel:
    """An annotator or judge from Hugging Face: a causal or an encoder-decoder language model.

    Small models cannot keep to a format, so this one does not write. It picks the option whose
    first token it finds likeliest.

    Args:
        name: The model's name on Hugging Face, or its folder.
        device: The PyTorch device.
        max_tokens: A longer question is not cut. It is left unanswered, and counted.
    """

    def __init__(self, name: str, *, device: str = "cpu", max_tokens: int = 2048) -> None:
        with loading(name) as transformers:
            config = transformers.AutoConfig.from_pretrained(name)
            self._two_parts = bool(config.is_encoder_decoder)
            kind = "AutoModelForSeq2SeqLM" if self._two_parts else "AutoModelForCausalLM"
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(name)
            model = getattr(transformers, kind).from_pretrained(name, dtype="float32")
        self._model = model.to(device).eval()
        limit = whole_number("max_tokens", max_tokens, 1)
        self._limit = min(limit, getattr(config, "max_position_embeddings", None) or limit)
        self.identity = str(name)

    def __call__(self, question: str, options: Sequence[str]) -> str:
        """The likeliest of `options`; empty if the question is too long."""
        import torch

        tokenizer, text = self._tokenizer, f"{question}\nReply with one of: {', '.join(options)}."
        chat = bool(tokenizer.chat_template) and not self._two_parts
        if chat:
            turn = [{"role": "user", "content": text}]
            text = tokenizer.apply_chat_template(turn, add_generation_prompt=True, tokenize=False)
        elif not self._two_parts:
            text += "\n"
        ids = tokenizer(text, add_special_tokens=not chat, verbose=False)["input_ids"]
        if len(ids) > self._limit:
            message = f"A question is over the {self._limit} tokens that {self.identity} may read."
            warnings.warn(message, DataWarning, stacklevel=2)
            return ""
        firsts = [tokenizer(option, add_special_tokens=False)["input_ids"][0] for option in options]
        if len(set(firsts)) < len(options):
            raise InputError(f"{self.identity} starts two of {options} with the same token.")
        inputs = {"input_ids": torch.tensor([ids], device=self._model.device)}
        if self._two_parts:
            start = self._model.generation_config.decoder_start_token_id
            inputs["decoder_input_ids"] = torch.tensor([[start]], device=self._model.device)
        with torch.inference_mode():
            return options[int(self._model(**inputs).logits[0, -1, firsts].argmax())]


def embed(texts: Sequence[str], name: str = EMBEDDER, device: str = "cpu") -> np.ndarray:
    """Each text's mean token vector, over its first 256 tokens."""
    with loading(name) as transformers:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        model: Any = transformers.AutoModel.from_pretrained(name)
    import torch

    model.to(device).eval()
    order = np.argsort([len(text) for text in texts], kind="stable")  # like lengths pad little
    vectors = np.zeros((len(texts), model.config.hidden_size))
    for rows in np.array_split(order, -(-len(texts) // 16)):
        batch = [texts[row] for row in rows]
        inputs = tokenizer(
            batch, padding=True, truncation=True, max_length=256, return_tensors="pt"
        )
        mask = inputs["attention_mask"][..., None].to(device)
        with torch.inference_mode():
            states = model(**inputs.to(device)).last_hidden_state
        vectors[rows] = ((states * mask).sum(1) / mask.sum(1)).cpu().numpy()
    return vectors
