"""The sentence encoder, on a tiny BERT of random weights."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import BertConfig, BertModel

from marketplace.config.settings import ReleaseSettings
from marketplace.data.sentence_encoder import load_sentence_encoder
from marketplace.errors import InputError, RefusalError
from marketplace.federation.messages import Hello
from marketplace.party.policy import Policy
from seller_client.seller import Seller

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "red", "green", "cat", "dog", "runs"]
SIZES = {"hidden_size": 8, "intermediate_size": 8, "max_position_embeddings": 12}
SIZES |= {"vocab_size": 10, "num_hidden_layers": 1, "num_attention_heads": 2}
DENSE = {"in_features": 8, "out_features": 3, "activation_function": "torch.nn.Tanh"}
TEXTS = ["red cat", "green dog runs red cat runs", "dog", "red cat"]


@pytest.fixture
def bert(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    torch.manual_seed(0)
    model = BertModel(BertConfig(**SIZES), add_pooling_layer=False).eval()
    model.save_pretrained("bert")
    Path("bert/vocab.txt").write_text("\n".join(WORDS))
    return model


def write(path, content):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(json.dumps(content))


def add_modules(*kinds):
    modules = [{"type": f"sentence_transformers.models.{k}", "path": k} for k in kinds]
    write("bert/modules.json", [{"type": "a.Transformer", "path": ""}, *modules])


def states(model, text, words=10):
    """The tokens' states for one text alone, and so without padding."""
    ids = [2, *map(WORDS.index, text.split()[:words]), 3]
    return model(torch.tensor([ids])).last_hidden_state[0].detach().numpy()


def unit(rows):
    return np.array([row / np.linalg.norm(row) for row in rows])


def test_a_plain_model_gives_the_mean_over_tokens_and_zeros_for_no_text(bert):
    encoder, texts = load_sentence_encoder("bert"), [*TEXTS, "cat dog " * 50]
    found = encoder.encode(["", *texts, " "])
    assert found.dtype == np.float32 and not found[[0, -1]].any()
    assert found[1:-1] == pytest.approx(unit(states(bert, t).mean(0) for t in texts), abs=1e-5)
    assert encoder.encode([]).shape == (0, encoder.width) == (0, 8)


@pytest.mark.parametrize(
    ("settings", "pool"),
    [
        ({"pooling_mode_cls_token": True}, lambda s: s[0]),
        ({"pooling_mode": "lasttoken"}, lambda s: s[-1]),
        ({"pooling_mode": "weightedmean"}, lambda s: np.arange(1, len(s) + 1) @ s),
        (
            {"pooling_mode_mean_sqrt_len_tokens": True, "pooling_mode_max_tokens": True},
            lambda s: np.r_[s.max(0), s.sum(0) / len(s) ** 0.5],
        ),
    ],
)
def test_a_repositorys_own_pooling_and_length_are_followed(bert, settings, pool):
    add_modules("Pooling", "Normalize")
    write("bert/Pooling/config.json", {"word_embedding_dimension": 8} | settings)
    write("bert/sentence_bert_config.json", {"max_seq_length": 5})
    expected = unit(pool(states(bert, text, words=3)) for text in TEXTS)
    assert load_sentence_encoder("bert").encode(TEXTS) == pytest.approx(expected, abs=1e-5)


def test_a_dense_layer_is_applied_and_an_unknown_module_is_refused(bert):
    add_modules("Pooling", "Dense")
    write("bert/Dense/config.json", DENSE)
    weight, bias = torch.randn(3, 8), torch.randn(3)
    save_file({"linear.weight": weight, "linear.bias": bias}, "bert/Dense/model.safetensors")
    expected = unit(np.tanh(weight.numpy() @ states(bert, t).mean(0) + bias.numpy()) for t in TEXTS)
    assert load_sentence_encoder("bert").encode(TEXTS) == pytest.approx(expected, abs=1e-5)
    add_modules("LSTM")
    with pytest.raises(InputError, match="module LSTM"):
        load_sentence_encoder("bert")


def test_a_dense_layer_brings_no_pickle_and_no_code(bert):
    add_modules("Dense")
    write("bert/Dense/config.json", DENSE)
    weights = {"linear.weight": torch.randn(3, 8), "linear.bias": torch.randn(3)}
    save_file(weights, "bert/Dense/part.safetensors")
    shards = dict.fromkeys(weights, "part.safetensors")
    write("bert/Dense/model.safetensors.index.json", {"weight_map": shards})
    Path("bert/Dense/pytorch_model.bin").touch()
    with pytest.raises(InputError, match="pickled weights are not read"):
        load_sentence_encoder("bert")
    save_file(weights, "bert/Dense/model.safetensors")
    write("bert/Dense/config.json", DENSE | {"activation_function": "theirs.Tanh"})
    with pytest.raises(InputError, match=r"activation theirs\.Tanh"):
        load_sentence_encoder("bert")


def test_the_digest_and_the_features_that_stored_models_hold_do_not_change(bert):
    rng = np.random.RandomState(0)
    shapes = sorted((name, weight.shape) for name, weight in bert.named_parameters())
    add_modules("Pooling", "Dense", "Normalize")
    write("bert/config.json", {"model_type": "bert", **SIZES})
    write("bert/Dense/config.json", DENSE)
    modes = {f"pooling_mode_{mode}": mode == "max_tokens" for mode in ("max_tokens", "mean_tokens")}
    write("bert/Pooling/config.json", {"word_embedding_dimension": 8} | modes)
    dense = [("linear.weight", (3, 8)), ("linear.bias", (3,))]
    for folder, own in (("bert", shapes), ("bert/Dense", dense)):
        weights = {name: torch.tensor(rng.uniform(-1, 1, shape)).float() for name, shape in own}
        save_file(weights, f"{folder}/model.safetensors", {"format": "pt"})
    encoder = load_sentence_encoder("bert")
    assert encoder.digest[:16] == "90c40293cefd114a"
    expected = np.array([[-0.73036, 0.6796, 0.06864], [-0.72544, 0.68821, -0.0099]])
    assert encoder.encode(TEXTS[:2]) == pytest.approx(expected, abs=2e-5)


def test_another_vocabulary_has_another_digest_and_is_not_served_from_the_cache(bert):
    first = load_sentence_encoder("bert")
    red_cat = first.encode(["red cat"])
    assert load_sentence_encoder(str(shutil.copytree("bert", "copy"))).digest == first.digest
    Path("bert/vocab.txt").write_text("\n".join([*WORDS[:5], "green", "red", *WORDS[7:]]))
    found = load_sentence_encoder("bert").encode(["green cat", "red cat"])
    assert np.abs(found - red_cat).max(axis=1).round(4).astype(bool).tolist() == [False, True]
    with pytest.raises(RefusalError, match="other weights or preprocessing"):
        load_sentence_encoder("bert", first.digest)


def test_a_model_without_its_vocabulary_or_a_weight_is_refused(bert):
    Path(shutil.copytree("bert", "mute"), "vocab.txt").unlink()
    with pytest.raises(InputError, match="no tokenizer"):
        load_sentence_encoder("mute")
    weights = load_file("bert/model.safetensors")
    del weights["embeddings.position_embeddings.weight"]
    save_file(weights, Path(shutil.copytree("bert", "part"), "model.safetensors"))
    with pytest.raises(InputError, match=r"lacks .* such as embeddings.position_embeddings"):
        load_sentence_encoder("part")


def test_a_header_describes_the_text_encoder_if_the_policy_allows_it(bert):
    Path("rows.csv").write_text("size,label\n" + "1.5,a\n2.5,b\n" * 10)
    release = ReleaseSettings(name="groups", t=0.5, k=1, sigma=1, power=2)
    hello = Hello(study="0", release=release, model=None, encoder=None, text_encoder="bert")
    text = Seller("a", Path("rows.csv"), Policy(encoders=["bert"]), Path("a")).header(hello).text
    assert (text.width, text.digest) == (8, load_sentence_encoder("bert").digest)
    with pytest.raises(RefusalError, match="bert is not listed"):
        Seller("b", Path("rows.csv"), Policy(), Path("b")).header(hello)
