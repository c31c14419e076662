"""`lora_one` on users' models, against `peft`."""

import copy
import warnings

import peft
import pytest
import torch
import transformers
from torch import nn
from torch.utils.checkpoint import checkpoint

from icml25 import DataWarning, InputError
from icml25.papers.lora_one import layers, lora_one
from icml25.papers.lora_one.adapter import checksums

SIZES = {"hidden_size": 16, "intermediate_size": 24, "num_attention_heads": 2}
SIZES |= {"num_hidden_layers": 2, "vocab_size": 30}
ENDS = {"bos_token_id": 0, "eos_token_id": 0}
MODELS = {
    "bert": lambda: transformers.BertForMaskedLM(transformers.BertConfig(**SIZES)),
    "llama": lambda: transformers.LlamaForCausalLM(transformers.LlamaConfig(**SIZES)),
    "gpt2": lambda: transformers.GPT2LMHeadModel(
        transformers.GPT2Config(vocab_size=30, n_embd=16, n_layer=2, n_head=2, **ENDS)
    ),
    "t5": lambda: transformers.T5ForConditionalGeneration(
        transformers.T5Config(
            vocab_size=30, d_model=16, d_kv=4, d_ff=24, num_layers=1, decoder_start_token_id=0
        )
    ),
}


def squared_error(model, batch):
    return (model(batch[0]) - batch[1]).square().mean()


def state(model):
    flags = [p.requires_grad for p in model.parameters()], [m.training for m in model.modules()]
    return repr(model), flags, {name: w.tolist() for name, w in model.state_dict().items()}


@pytest.fixture
def model():
    torch.manual_seed(0)
    inner = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8), nn.Dropout())
    return nn.Sequential(nn.Linear(5, 8), inner, nn.Linear(8, 2))


@pytest.fixture
def batches():
    torch.manual_seed(1)
    return [(torch.randn(16, 5), torch.ones(16, 2)) for _ in range(2)]


@pytest.mark.parametrize("kind", MODELS)
def test_peft_loads_a_trained_adapter_to_the_same_outputs_and_so_does_merging(kind, tmp_path):
    torch.manual_seed(0)
    model = MODELS[kind]().eval()
    base, tokens = copy.deepcopy(model), torch.randint(30, (4, 9))
    batch = {"input_ids": tokens, "labels": tokens}
    adapter = lora_one(model, [batch], lambda m, b: m(**b).loss, rank=3, s=1024)
    assert adapter.start_loss < adapter.base_loss
    optimiser = torch.optim.AdamW(adapter.parameters(), 0.01)
    for _ in range(3):
        optimiser.zero_grad()
        model(**batch).loss.backward()
        adapter.precondition()
        optimiser.step()
    ours = model(**batch).logits
    assert (ours - base(**batch).logits).abs().max() > 0.01

    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)  # such as missing keys
        loaded = peft.PeftModel.from_pretrained(base, adapter.save(tmp_path / "adapter"))
    torch.testing.assert_close(loaded(**batch).logits, ours)
    torch.testing.assert_close(adapter.merge()(**batch).logits, ours)
    assert set(model.state_dict()) == set(MODELS[kind]().state_dict())


@pytest.mark.parametrize("kind", ["gpt2", "head"])
def test_what_a_trainer_saves_loads_again_before_and_after_merging(kind, tmp_path):
    torch.manual_seed(0)
    MODELS["gpt2" if kind == "gpt2" else "bert"]().save_pretrained(tmp_path / "base")
    task = "CausalLM" if kind == "gpt2" else "SequenceClassification"
    auto, tokens = getattr(transformers, f"AutoModelFor{task}"), torch.randint(30, (4, 9))
    model = auto.from_pretrained(tmp_path / "base")
    batch = {"input_ids": tokens, "labels": tokens if kind == "gpt2" else tokens[:, 0] % 2}
    adapter = lora_one(model, [batch], lambda m, b: m(**b).loss)
    assert set(adapter.parameters()) == {p for p in model.parameters() if p.requires_grad}
    options = {"max_steps": 2, "learning_rate": 0.01, "use_cpu": True, "save_strategy": "no"}
    trainer = transformers.Trainer(
        model,
        transformers.TrainingArguments(tmp_path / "run", **options),
        train_dataset=[{key: rows[i] for key, rows in batch.items()} for i in range(4)],
    )
    trainer.train()
    wanted = model.eval()(tokens).logits
    trainer.save_model(tmp_path / "trained")
    for folder in (tmp_path / "trained", adapter.save(tmp_path / "adapter")):
        for loader in (auto, getattr(peft, f"AutoPeftModelFor{task}")):
            torch.testing.assert_close(loader.from_pretrained(folder)(tokens).logits, wanted)
    adapter.merge().save_pretrained(tmp_path / "merged")
    assert (tmp_path / "merged/model.safetensors").exists()
    torch.testing.assert_close(auto.from_pretrained(tmp_path / "merged")(tokens).logits, wanted)


def test_a_reentrant_checkpoint_after_a_frozen_layer_passes_gradients():
    class Net(nn.Sequential):
        def forward(self, x):
            return self[3](checkpoint(self[2], self[1](self[0](x)), use_reentrant=True))

    torch.manual_seed(0)
    model = Net(nn.Conv1d(2, 2, 1), nn.ReLU(inplace=True), nn.Linear(6, 6), nn.Linear(6, 1))
    batch = torch.randn(8, 2, 6), torch.ones(8, 2, 1)
    with warnings.catch_warnings(action="ignore"):  # PyTorch's, for passes with no gradient
        adapter = lora_one(model, [batch], squared_error, 2)
    assert layers.update(model[2]).any()
    squared_error(model, batch).backward()
    assert all(factor.grad.any() for factor in adapter.parameters())


def test_a_wild_or_missing_value_in_one_batch_does_not_set_the_start(model, batches):
    clean = lora_one(copy.deepcopy(model), batches, squared_error).model
    wild = batches[0][0].clone()
    wild[0, 0] = 1e6
    lora_one(model, [*batches, (wild, batches[0][1]), NAN], squared_error)
    torch.testing.assert_close(layers.update(model[0]), layers.update(clean[0]))


def test_a_layer_whose_weight_is_read_directly_is_not_adapted(batches):
    class Net(nn.Sequential):
        def forward(self, x):
            return self[0](x) @ self[1].weight.T

    model = Net(nn.Linear(5, 8), nn.Linear(8, 2))
    with pytest.raises(InputError, match="reads the weight of '1' directly"):
        lora_one(model, batches, squared_error, targets="1")
    assert lora_one(model, batches, squared_error).targets == ("0",)


def test_a_name_that_ends_another_layers_name_is_saved_for_one_layer(batches, tmp_path):
    model = nn.Sequential(nn.Linear(5, 8), nn.Sequential(nn.Tanh(), nn.Linear(8, 2)))
    base = copy.deepcopy(model)
    adapter = lora_one(model, batches, squared_error, targets="0")
    assert adapter.targets == ("0",)
    loaded = peft.PeftModel.from_pretrained(base, adapter.save(tmp_path))
    torch.testing.assert_close(loaded(batches[0][0]), model(batches[0][0]))


def test_a_layer_with_a_fused_path_sees_the_adapter(tmp_path):
    torch.manual_seed(0)
    model = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval()
    x = torch.randn(3, 5, 8)
    adapter = lora_one(model, [(x, x.flip(2))], squared_error, s=32)
    assert adapter.targets == ("linear1", "linear2")
    with torch.no_grad():  # the fused path
        fused = model(x)
    torch.testing.assert_close(fused, model(x))
    with pytest.warns(DataWarning, match="fused path"):
        adapter.save(tmp_path)


def test_what_changed_and_what_is_named_are_saved(model, batches, tmp_path):
    base, x = copy.deepcopy(model), batches[0][0]
    model[2].weight.data *= 2  # as if fitted beforehand
    adapter = lora_one(model, batches, squared_error)
    model(x)  # moves the batch statistics
    model[0].bias.data += 1
    loaded = peft.PeftModel.from_pretrained(base, adapter.save(tmp_path, also="2"))
    torch.testing.assert_close(loaded.eval()(x), model.eval()(x))


def test_a_subclass_is_adapted_only_if_it_is_still_linear(batches):
    class Plain(nn.Linear):
        def forward(self, x):
            return x @ self.weight.T + self.bias

    class Cosine(nn.Linear):
        def forward(self, x):
            return x @ nn.functional.normalize(self.weight).T

    model = nn.Sequential(Plain(5, 8), Cosine(8, 2))
    assert lora_one(model, batches, squared_error).targets == ("0",)


def test_a_half_precision_model_gets_single_precision_adapters(model, batches):
    model = model.bfloat16().eval()
    batches = [(x.bfloat16(), y.bfloat16()) for x, y in batches]
    adapter = lora_one(model, batches, squared_error, s=16)
    assert {p.dtype for p in adapter.parameters()} == {torch.float32}
    assert adapter.start_loss < adapter.base_loss
    layers.factors(model[0])[1].data /= 100
    with pytest.warns(DataWarning, match="Rounding to torch.bfloat16 changes the update of '0'"):
        assert adapter.merge()(batches[0][0]).dtype == torch.bfloat16


def test_only_the_adapters_are_left_trainable_and_batch_statistics_stay(model, batches):
    adapter = lora_one(model, iter(batches), squared_error, 3, {"1.0": 0, "2": 0}.keys())
    assert {p for p in model.parameters() if p.requires_grad} == set(adapter.parameters())
    assert all(module.training for module in model.modules())
    assert not model[1][1].running_mean.any()
    assert model[2].in_features == 8
    assert torch.linalg.matrix_norm(layers.update(model[2]), 2).item() == pytest.approx(
        16 / 128 / 3**0.5
    )


def test_a_start_that_overshoots_warns_and_a_line_search_mends_it(model, batches):
    with pytest.warns(DataWarning, match="raises the loss"):
        lora_one(copy.deepcopy(model), batches, squared_error, s=1)
    short = lora_one(copy.deepcopy(model), batches, squared_error, alpha=1e4)
    assert short.s > 128 and short.start_loss < short.base_loss
    usual = lora_one(copy.deepcopy(model), batches[:1], squared_error)
    adapter = lora_one(model, batches[:1], squared_error, held_out=batches[1:])
    assert 1 < adapter.s < usual.s
    assert adapter.start_loss == pytest.approx(squared_error(model.eval(), batches[1]).item())
    assert adapter.start_loss < squared_error(usual.model.eval(), batches[1])


def test_an_unused_layer_starts_as_lora(model, batches):
    lora_one(model, batches, lambda m, b: m[1](m[0](b[0])).square().mean())
    assert layers.factors(model[2])[0].all()
    assert not layers.factors(model[2])[1].any()


NAN = torch.full((4, 5), torch.nan), torch.ones(4, 2)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"targets": ["query"]}, "'query'. No layer has that name.*end in: 0, 2"),
        ({"targets": "1.1"}, "is a BatchNorm1d, not a linear layer"),
        ({"targets": []}, "one or more layer names"),
        ({"targets": [0]}, "one or more layer names"),
        ({"batches": []}, "batches is empty"),
        ({"batches": [(torch.ones(0, 5), torch.ones(0, 2))]}, "Batch 1 of batches is empty"),
        ({"batches": [{}]}, "Batch 1 of batches is empty"),
        ({"batches": [torch.ones(4, 5), torch.ones(4, 5)]}, r"write \[batch\]"),
        ({"batches": NAN}, r"write \[batch\]"),
        ({"batches": {"x": torch.ones(3)}}, r"write \[batch\]"),
        ({"batches": [NAN]}, "loss is nan"),
        ({"held_out": []}, "held_out is empty"),
        ({"held_out": [NAN], "s": 4}, "not both"),
        ({"rank": 0}, "rank must be"),
        ({"s": 0}, "s must be"),
        ({"loss_fn": None}, "must be a function"),
        ({"loss_fn": lambda m, b: m(b[0])}, r"of shape \(16, 2\)"),
        ({"loss_fn": lambda m, b: 1.0}, "a float"),
        ({"loss_fn": lambda m, b: m(b[0]).sum().detach()}, "no gradient"),
        ({"loss_fn": lambda m, b: 0 * m(b[0]).sum()}, "every target is zero"),
        ({"loss_fn": lambda m, b: (0 * m(b[0]).sum()).sqrt()}, "is not finite"),
    ],
)
def test_bad_input_is_named_and_leaves_the_model_as_it_was(model, batches, changes, message):
    before = state(model)
    with pytest.raises(InputError, match=message):
        lora_one(model, **{"batches": batches, "loss_fn": squared_error} | changes)
    assert state(model) == before


def test_an_interruption_after_attaching_leaves_the_model_as_it_was(model, batches):
    def loss(m, batch):
        if isinstance(m[0], peft.tuners.lora.Linear):
            raise KeyboardInterrupt
        return squared_error(m, batch)

    before = state(model)
    with pytest.raises(KeyboardInterrupt):
        lora_one(model, batches, loss)
    assert state(model) == before


def test_models_that_cannot_be_adapted(model, batches):
    with pytest.raises(InputError, match="'lm_head' shares its weight"):
        lora_one(MODELS["gpt2"](), batches, squared_error, targets="lm_head")
    with pytest.raises(InputError, match="wrapped or compiled"):
        lora_one(nn.DataParallel(nn.Linear(5, 2)), batches, squared_error)
    with pytest.raises(InputError, match=r"Wrap a lone one in nn\.Sequential"):
        lora_one(nn.Linear(5, 2), batches, squared_error)
    lora_one(model, batches, squared_error)
    with pytest.raises(InputError, match="has adapters already"):
        lora_one(model, batches, squared_error)


def test_saving_loses_nothing_silently(model, batches, tmp_path):
    adapter = lora_one(model, batches, squared_error)
    with pytest.raises(InputError, match="backward"):
        adapter.precondition()
    file = adapter.save(tmp_path) / "adapter_model.safetensors"
    with pytest.raises(InputError, match="no module named 'head'"):
        adapter.save(tmp_path, "head")
    with pytest.raises(InputError, match="Cannot save to"):
        adapter.save(file)

    saved, weight = file.read_bytes(), model[0].weight.clone()
    layers.factors(model[2])[1].data[0, 0] = torch.nan
    for action in (lambda: adapter.save(tmp_path), adapter.merge):
        with pytest.raises(InputError, match="has diverged"):
            action()
    assert file.read_bytes() == saved
    assert torch.equal(model[0].weight, weight)

    layers.factors(model[2])[1].data.zero_()
    adapter.merge()
    with pytest.raises(InputError, match="have been merged"):
        adapter.merge()


@pytest.mark.parametrize("gap", [torch.nan, -torch.inf, torch.finfo().min])
def test_a_checksum_sees_a_change_beside_a_gap(gap):
    model = torch.nn.Module()
    model.register_buffer("means", torch.tensor([gap, 1.0]))
    before = checksums(model)["means"]
    model.means[1] = 2
    assert (before, checksums(model)["means"]) == (1, 2)
