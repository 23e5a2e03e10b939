"""Features from a pretrained image encoder, cached on the owner's machine."""

import hashlib
import json
import sqlite3
from collections.abc import Callable
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from marketplace.data.arrays import ArrayData
from marketplace.data.dataset import Dataset
from marketplace.data.images import ImageData
from marketplace.errors import InputError
from marketplace.files import user_folder
from marketplace.schema import Schema

_BATCH = 32
Embed = Callable[[list[Image.Image]], Any]


class Encoder:
    """A timm or transformers model, by its name on the Hugging Face hub or from a folder."""

    def __init__(self, name: str) -> None:
        try:
            import torch
            from huggingface_hub import hf_hub_download

            self._device = "cuda" if torch.cuda.is_available() else "cpu"
            local = Path(name).is_dir()
            config = Path(name, "config.json") if local else hf_hub_download(name, "config.json")
            if "pretrained_cfg" in json.loads(Path(config).read_text()):
                if local and not Path(name, "model.safetensors").exists():
                    raise OSError("the folder has no model.safetensors")
                if not local:  # timm would fall back on pickled weights
                    hf_hub_download(name, "model.safetensors")
                self._embed = self._timm(f"{'local-dir' if local else 'hf-hub'}:{name}")
            else:
                self._embed = self._transformers(name)
        except ImportError:
            raise InputError("encoders need: pip install 'fedmarket[encoders]'") from None
        except Exception as error:  # the hub's clients raise many kinds
            reason = str(error).strip().partition("\n")[0]
            raise InputError(f"the encoder '{name}' cannot be loaded: {reason}") from None
        stamps = [(f.name, f.stat().st_mtime_ns) for f in Path(name).iterdir()] if local else []
        self._identity = f"{Path(config).absolute()}{sorted(stamps)}"  # holds the hub's revision
        self.width = self._features([Image.new("RGB", (32, 32))]).shape[1]

    def _timm(self, name: str) -> Embed:
        import timm
        import torch

        model = timm.create_model(name, pretrained=True, num_classes=0).eval().to(self._device)
        prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
        return lambda images: model(torch.stack([prepare(i) for i in images]).to(self._device))

    def _transformers(self, name: str) -> Embed:
        from transformers import AutoImageProcessor, AutoModel
        from transformers.utils import logging

        logging.set_verbosity_error()
        logging.disable_progress_bar()
        prepare = AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
        model = AutoModel.from_pretrained(name, use_safetensors=True, trust_remote_code=False)
        model.eval().to(self._device)
        run = getattr(model, "get_image_features", model)  # CLIP's image tower

        def embed(images: list[Image.Image]) -> Any:
            out = run(**prepare(images=images, return_tensors="pt").to(self._device))
            return getattr(out, "pooler_output", out).flatten(1)

        return embed

    def _features(self, images: list[Image.Image]) -> np.ndarray:
        """Each image's own are standardised, which needs no statistics of anyone's data."""
        import torch

        with torch.inference_mode():
            x = self._embed(images).float().cpu().numpy()
        return (x - x.mean(axis=1, keepdims=True)) / np.maximum(x.std(axis=1, keepdims=True), 1e-12)

    def encode(self, data: Dataset, rows: np.ndarray) -> np.ndarray:
        if data.kind != "images" or not isinstance(data, ArrayData | ImageData):
            raise InputError(f"{data.path} does not hold 8-bit images, which an encoder needs")
        folder = user_folder("XDG_CACHE_HOME", ".cache")
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        x = np.empty((len(rows), self.width), dtype=np.float32)
        with closing(sqlite3.connect(folder / "features-1.db", timeout=600)) as db:
            db.execute("CREATE TABLE IF NOT EXISTS features (key TEXT PRIMARY KEY, value BLOB)")
            for start in range(0, len(rows), _BATCH):
                images = [data.picture(row) for row in rows[start : start + _BATCH]]
                x[start : start + _BATCH] = self._cached(db, images)
        return x

    def _cached(self, db: sqlite3.Connection, images: list[Image.Image]) -> np.ndarray:
        keys = [
            hashlib.sha256(f"{self._identity}{image.size}".encode() + image.tobytes()).hexdigest()
            for image in images
        ]
        marks = ",".join("?" * len(keys))
        known = dict(db.execute(f"SELECT key, value FROM features WHERE key IN ({marks})", keys))
        if new := {key: image for key, image in zip(keys, images, strict=True) if key not in known}:
            fresh = dict(zip(new, map(bytes, self._features(list(new.values()))), strict=True))
            with db:
                db.executemany("INSERT OR IGNORE INTO features VALUES (?, ?)", fresh.items())
            known |= fresh
        return np.stack([np.frombuffer(known[key], dtype=np.float32) for key in keys])


@cache
def load_encoder(name: str) -> Encoder:
    return Encoder(name)


def distance_inputs(data: Dataset, rows: np.ndarray, layout: Schema) -> np.ndarray:
    """The features (n, d) on which distances are measured."""
    if layout.encoder is not None:
        return load_encoder(layout.encoder).encode(data, rows)
    return data.inputs(rows, layout).reshape(len(rows), -1)


def model_inputs(
    data: Dataset, rows: np.ndarray, layout: Schema, missing: bool = False
) -> np.ndarray:
    """`missing` is the learner's `reads_missing`."""
    if layout.head:
        return distance_inputs(data, rows, layout)
    return data.inputs(rows, layout, missing)
