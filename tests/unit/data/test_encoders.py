import importlib
import json
import shutil
from pathlib import Path

import httpx
import numpy as np
import pytest
import timm
import torch
import transformers
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import LocalEntryNotFoundError
from PIL import Image
from safetensors.torch import load_file, save_file
from scipy.stats import zscore

from marketplace import api
from marketplace.config.compose import configure
from marketplace.data import encoder
from marketplace.data.arrays import ArrayData
from marketplace.errors import InputError
from marketplace.federation.messages import Hello
from marketplace.party.policy import Policy
from marketplace.schema import ALL_TEXT_WIDTHS, Schema
from marketplace.study.layout.outline import outline
from seller_client.seller import Seller
from tests.helpers import on, write_market

RESNET = "timm/resnet18.a1_in1k"
VIT = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
VIT |= {"image_size": 16, "patch_size": 4}


def stripes(seed, rows):
    y = np.arange(rows) % 2
    x = np.random.default_rng(seed).integers(0, 90, (rows, 16, 16, 3), dtype=np.uint8)
    x[y == 0, ::4] += 150
    x[y == 1, :, ::4] += 150
    return x, y


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def resnet(tmp_path):
    """The hub's files, copied to a folder."""
    (tmp_path / "resnet").mkdir()
    try:
        for name in ("config.json", "model.safetensors"):
            shutil.copyfile(hf_hub_download(RESNET, name), tmp_path / "resnet" / name)
    except (LocalEntryNotFoundError, httpx.TransportError):
        pytest.skip("the model hub cannot be reached")
    return tmp_path / "resnet"


def test_a_linear_head_on_a_pretrained_encoder_and_each_image_is_encoded_once(resnet, monkeypatch):
    market = write_market(Path("m"), {"a": stripes(0, 24)}, stripes(1, 24))
    model, counts = encoder.load_encoder(RESNET), []
    features = model._features
    monkeypatch.setattr(
        model, "_features", lambda images: counts.append(len(images)) or features(images)
    )
    result = api.run(
        *on(market), "features=encoder", "model=linear", trials=2, budget=24, out="out"
    )
    assert result.achieved.score == 1 and sum(counts) == 48
    Image.fromarray(stripes(2, 2)[0][1]).save("new.png")
    assert api.predict("out", "new.png") == ["1"]


def test_an_encoder_from_a_folder_equals_the_hubs(resnet):
    data = ArrayData(Path("x"), stripes(0, 2)[0], None)
    local, hub = (encoder.load_encoder(n).encode(data, np.arange(2)) for n in (str(resnet), RESNET))
    assert local.shape == (2, 512) and local == pytest.approx(hub, abs=1e-5)


def test_clips_image_tower_is_used(tmp_path):
    """A tiny CLIP with random weights: the same code path as the published one."""
    from transformers import CLIPConfig, CLIPImageProcessor, CLIPModel

    tower = {
        "hidden_size": 8,
        "intermediate_size": 8,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
    }
    vision = tower | {"image_size": 16, "patch_size": 8}
    model = CLIPModel(CLIPConfig(text_config=tower, vision_config=vision, projection_dim=6)).eval()
    prepare = CLIPImageProcessor(size={"shortest_edge": 16}, crop_size=16)
    for part in (model, prepare):
        part.save_pretrained(tmp_path / "clip")
    x = stripes(0, 2)[0]
    found = encoder.Encoder(str(tmp_path / "clip")).encode(
        ArrayData(Path("x"), x, None), np.arange(2)
    )
    with torch.no_grad():
        pixels = prepare(images=list(map(Image.fromarray, x)), return_tensors="pt").pixel_values
        expected = model.visual_projection(model.vision_model(pixels).pooler_output).numpy()
    assert found == pytest.approx(zscore(expected, axis=1), abs=1e-4)


def tiny_vit(folder, seed=0, classifier=True):
    """Saved as a classifier, it has no pooler, like google/vit-base-patch16-224."""
    torch.manual_seed(seed)
    config = transformers.ViTConfig(**VIT)
    kind = transformers.ViTForImageClassification if classifier else transformers.ViTModel
    model, prepare = kind(config).eval(), transformers.ViTImageProcessor(size=16)
    for part in (model, prepare):
        part.save_pretrained(folder)
    images = list(map(Image.fromarray, stripes(0, 2)[0]))
    return model, prepare(images=images, return_tensors="pt").pixel_values


def features(name, **fields):
    fields = {"encoder_digest": encoder.load_encoder(name).digest} | fields
    layout = Schema(kind="images", shape=(3, 16, 16), task="classification", encoder=name, **fields)
    return encoder.distance_inputs(ArrayData(Path("x"), stripes(0, 2)[0], None), [0, 1], layout)


def drop_weight(folder, part):
    weights = load_file(path := Path(folder, "model.safetensors"))
    kept = {name: weight.clone() for name, weight in weights.items() if part not in name}
    assert len(kept) < len(weights)
    save_file(kept, path, {"format": "pt"})


def test_a_vit_gives_its_pooler_if_that_was_trained_and_else_what_its_classifier_reads():
    model, pixels = tiny_vit("pooled", classifier=False)
    expected = zscore(model(pixels).pooler_output.detach(), axis=1)
    assert features("pooled", encoder_digest=None) == pytest.approx(expected, abs=1e-4)
    (model, pixels), seen = tiny_vit("classifier"), []
    model.classifier.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs))
    model(pixels)
    assert features("classifier") == pytest.approx(zscore(seen[0].detach(), axis=1), abs=1e-4)
    with pytest.raises(InputError, match=r"no digest .* at random"):
        features("classifier", encoder_digest=None)


def test_a_checkpoint_that_lacks_a_weight_or_is_pickled_is_refused():
    tiny_vit("vit")
    drop_weight("vit", "position_embeddings")
    with pytest.raises(InputError, match=r"lacks .* such as embeddings.position_embeddings"):
        encoder.load_encoder("vit")
    timm.models._hub.save_for_hf(timm.create_model("test_resnet"), "net", safe_serialization="both")
    assert features("net").shape[0] == 2
    drop_weight("net", "layer1.0.bn1.running_var")
    with pytest.raises(InputError, match=r"Missing .*layer1.0.bn1.running_var"):
        encoder.load_encoder("net")
    Path("net/model.safetensors").unlink()
    with pytest.raises(InputError, match="pickled weights are not read"):
        encoder.load_encoder("net")


def test_a_model_that_masks_patches_at_random_is_refused():
    config = transformers.ViTMAEConfig(**VIT, initializer_range=1.0)
    for part in (transformers.ViTMAEModel(config), transformers.ViTImageProcessor(size=16)):
        part.save_pretrained("mae")
    torch.manual_seed(0)
    with pytest.raises(InputError, match="different features each time"):
        encoder.load_encoder("mae")


def test_the_digest_and_the_cache_follow_the_weights_and_the_preprocessing_alone():
    def edit(file, **entries):
        path = Path("vit", file)
        path.write_text(json.dumps(json.loads(path.read_text()) | entries))

    tiny_vit("vit")
    digest, first = encoder.load_encoder("vit").digest, features("vit")
    edit("config.json", transformers_version="4.0.0")
    assert (features("vit", encoder_digest=digest) == first).all()
    for change in (
        lambda: edit("preprocessor_config.json", image_mean=[0, 0, 1]),
        lambda: tiny_vit("vit", seed=1),
    ):
        change()
        assert features("vit") != pytest.approx(first, abs=1e-3)
        with pytest.raises(InputError, match="other weights or preprocessing than the study"):
            features("vit", encoder_digest=digest)


def test_the_platform_names_the_party_whose_copy_differs():
    settings = configure(["features=encoder", "features.encoder=vit", "model=linear"])
    hello = Hello(study="0", release=settings.release, model=None, encoder="vit")
    market, policy = write_market(Path("m"), {}, stripes(0, 12)), Policy(encoders=["vit"])
    headers = []
    for name, seed in (("first", 0), ("odd", 1), ("last", 0)):
        tiny_vit("vit", seed)
        headers.append(Seller(name, market / "buyer.npz", policy, Path(name)).header(hello))
    layout = outline(settings, headers[::2], ALL_TEXT_WIDTHS, None)
    assert layout.encoder_digest == encoder.load_encoder("vit").digest
    with pytest.raises(InputError, match="other weights or preprocessing at 'odd' than at 'first'"):
        outline(settings, headers, ALL_TEXT_WIDTHS, None)


def test_safetensors_that_the_hub_keeps_in_a_pull_request_are_found(monkeypatch):
    tiny_vit("refs/pr/1")
    Path("main").mkdir()
    monkeypatch.setattr(
        "huggingface_hub.snapshot_download", lambda name, revision="main", **_: revision
    )
    conversion = importlib.import_module("transformers.safetensors_conversion")
    monkeypatch.setattr(conversion, "auto_conversion", lambda _: ("", "refs/pr/1", False))
    assert encoder.Encoder("old/model").digest == encoder.Encoder("refs/pr/1").digest
