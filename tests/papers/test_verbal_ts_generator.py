"""`fit` and `SeriesGenerator`, as a user meets them."""

import numpy as np
import pandas as pd
import pytest
import torch
import transformers

from icml25.errors import DataWarning, InputError
from icml25.papers.verbal_ts import SeriesGenerator, api, fit, readers

pytestmark = pytest.mark.xdist_group("generator")

RNG = np.random.default_rng(0)
UP = np.arange(40) % 2 == 0
SERIES = 500 + np.outer(np.where(UP, 10, -10), np.linspace(-1, 1, 7)) + RNG.normal(size=(40, 7))
CAPTIONS = ["It rises." if up else "It falls." for up in UP]


def brief(series=SERIES, captions=CAPTIONS, **options):
    return fit(series, captions, **{"encoder": None, "steps": 1} | options)


@pytest.fixture(scope="module")
def trained():
    return brief(steps=120)


def test_series_follow_their_text_in_the_users_units(trained):
    up, down = (trained.generate(text, 20) for text in ("it RISES", "It falls."))
    assert up.shape == (20, 7)
    assert np.median(up) == pytest.approx(500, abs=5)
    assert np.median(up[:, -1] - up[:, 0]) > 10 and np.median(down[:, -1] - down[:, 0]) < -10


def test_a_saved_generator_gives_the_same_series(trained, tmp_path):
    trained.save(path := tmp_path / "new folder" / "model.safetensors")
    loaded = SeriesGenerator.load(path)
    assert np.array_equal(loaded.generate("rises", 2), trained.generate("rises", 2))
    assert not np.array_equal(loaded.generate("rises", 2, seed=1), loaded.generate("rises", 2))


def test_unknown_words_are_named(trained):
    with pytest.warns(DataWarning, match="steeply"):
        trained.generate("It rises steeply")
    with pytest.raises(InputError, match="No word"):
        trained.generate("Prices soar.")


def test_tables_and_files_train_as_arrays_do(tmp_path):
    frame = pd.DataFrame(SERIES.round(2), columns=[f"day {i}" for i in range(7)])
    frame.to_csv(path := tmp_path / "series.csv", sep=";", decimal=",", encoding="utf-8-sig")
    sources = frame.to_numpy(), frame.set_axis(CAPTIONS), path
    first, *rest = (brief(source, pd.Series(CAPTIONS)).generate("rises") for source in sources)
    np.testing.assert_allclose(rest, [first] * 2, rtol=1e-4)


def test_several_variables_and_captions_in_any_script():
    series = np.stack([SERIES, np.full_like(SERIES, 3)], 1)
    made = brief(series, [["价格上涨", "कीमत बढ़ी"]] * 40).generate("上涨", 2, sampler="ddim")
    assert made.shape == (2, 2, 7)
    assert np.all(made[:, 1] == 3)  # a constant stays one
    assert readers.words("कीमत बढ़ी, then 2.5% off.") == ["कीमत", "बढ़ी", "then", "2.5%", "off", "."]


def test_gaps_a_wild_value_and_a_missing_caption_are_not_learned():
    series = torch.tensor(SERIES - 500, dtype=torch.bfloat16)
    series[::3, 3], series[1, 1], series[2] = torch.nan, -9999, torch.inf
    made = brief(series, [None, *CAPTIONS[1:]], steps=80).generate("rises", 20)
    np.testing.assert_allclose(np.median(made, 0), np.linspace(-10, 10, 7), atol=4)


def test_a_rare_peak_is_not_a_wild_value():
    series = RNG.normal(size=(200, 1, 100))
    series[:10, 0, 50] = 1000
    assert api._filled(series)[1].all()


SIZES = {"vocab_size": 9, "hidden_size": 12, "num_hidden_layers": 1, "num_attention_heads": 2}
EYES = SIZES | {"image_size": 4, "patch_size": 2, "intermediate_size": 8}
ENCODERS = {
    "bert": lambda: transformers.BertConfig(**SIZES, intermediate_size=8),
    "t5": lambda: transformers.T5Config(vocab_size=9, d_model=12, d_kv=2, d_ff=8, num_layers=1),
    "clip": lambda: transformers.CLIPConfig(text_config=SIZES, vision_config=EYES),
}


@pytest.mark.parametrize("kind", ENCODERS)
def test_a_pretrained_encoder_is_read_from_its_folder(tmp_path, kind):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "it", "rises", "falls", "."]
    transformers.BertTokenizer({word: i for i, word in enumerate(words)}).save_pretrained(tmp_path)
    transformers.AutoModel.from_config(ENCODERS[kind]()).bfloat16().save_pretrained(tmp_path)
    texts = readers.embed(["It rises.", "falls", "It falls."], str(tmp_path), "cpu")
    assert texts.padding.sum(1).tolist() == [0, 2, 0]
    assert np.allclose(texts.tokens[1, :3], readers.embed(["falls"], str(tmp_path), "cpu").tokens)

    made = brief(encoder=tmp_path)
    made.save(tmp_path / "saved")
    assert np.array_equal(
        SeriesGenerator.load(tmp_path / "saved").generate("up"), made.generate("up")
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"series": SERIES[0]}, r"\[example, time\]"),
        ({"series": np.zeros((40, 200, 5))}, "swap its last two axes"),
        ({"series": np.zeros((40, 12, 2))}, "swap its last two axes"),
        ({"series": [[1, 2, 3, 4], [1, 2]]}, "same length"),
        ({"series": SERIES.astype(str)}, "must be numbers"),
        ({"series": SERIES * np.nan}, "missing or infinite throughout"),
        ({"series": np.zeros((40, 2049))}, "length of a series"),
        ({"captions": CAPTIONS[1:]}, "40 series, but 39 captions"),
        ({"captions": "It rises."}, "must be a list"),
        ({"captions": ["...", *CAPTIONS[1:]]}, r"captions\[0\] must be text"),
        ({"captions": ["up " * 513] * 40}, "limit of 512 tokens"),
        ({"captions": [""] * 40}, "number of captions"),
        ({"steps": 0}, "steps must be"),
        ({"device": "gpu"}, "Unknown device"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(InputError, match=message):
        brief(**change)
