import shutil
from pathlib import Path

import httpx
import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import LocalEntryNotFoundError
from PIL import Image
from scipy.stats import zscore

from marketplace import api
from marketplace.data import encoder
from marketplace.data.arrays import ArrayData
from tests.helpers import on, write_market

RESNET = "timm/resnet18.a1_in1k"


def stripes(seed, rows):
    y = np.arange(rows) % 2
    x = np.random.default_rng(seed).integers(0, 90, (rows, 16, 16, 3), dtype=np.uint8)
    x[y == 0, ::4] += 150
    x[y == 1, :, ::4] += 150
    return x, y


@pytest.fixture
def resnet(tmp_path, monkeypatch):
    """The hub's files, copied to a folder."""
    (tmp_path / "resnet").mkdir()
    try:
        for name in ("config.json", "model.safetensors"):
            shutil.copyfile(hf_hub_download(RESNET, name), tmp_path / "resnet" / name)
    except (LocalEntryNotFoundError, httpx.TransportError):
        pytest.skip("the model hub cannot be reached")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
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


def test_clips_image_tower_is_used(tmp_path, monkeypatch):
    """A tiny CLIP with random weights: the same code path as the published one."""
    import torch
    from transformers import CLIPConfig, CLIPImageProcessor, CLIPModel

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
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
