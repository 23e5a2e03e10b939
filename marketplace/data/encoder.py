"""Features from a pretrained image encoder, and the inputs that a schema makes of any rows."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from marketplace.data.arrays import ArrayData
from marketplace.data.dataset import Dataset
from marketplace.data.images import ImageData
from marketplace.data.pretrained import BATCH, Pretrained
from marketplace.errors import InputError, RefusalError
from marketplace.schema import Schema, Windows


class Encoder(Pretrained[Image.Image]):
    """A model of timm or of transformers."""

    untrained_pooler = False

    def encode(self, data: Dataset, rows: np.ndarray, windows: Windows | None = None) -> np.ndarray:
        if not isinstance(data, ArrayData | ImageData) or data.kind != "images":
            raise InputError(
                f"{data.path} does not hold images, as files or as uint8, for the encoder"
            )
        batches = (rows[start : start + BATCH] for start in range(0, len(rows), BATCH))
        return self._cached([data.picture(row, windows) for row in batch] for batch in batches)

    def _load(self, folder: Path) -> Image.Image:
        if not (config := self._settings(folder / "config.json")):
            raise OSError("it has no config.json")
        if "pretrained_cfg" in config:
            self._load_timm(folder)
        else:
            self._load_transformers(folder)
        return Image.radial_gradient("L").resize((32, 32)).convert("RGB")  # Its patches differ.

    def _load_timm(self, folder: Path) -> None:
        import timm
        import torch

        self._library = "timm"
        stored, source = self._weights(folder, sharded=False), f"local-dir:{folder}"
        model = timm.create_model(source, pretrained=True, num_classes=0).eval().to(self._device)
        if set(model.state_dict()) - stored:
            # They are absent, or timm renames them. It objects to the first only if the head stays.
            timm.create_model(source, pretrained=True)
        prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
        self._embed = lambda images: model(torch.stack([*map(prepare, images)]).to(self._device))

    def _load_transformers(self, folder: Path) -> None:
        from transformers import AutoImageProcessor

        model = self._transformer(folder)
        files = ("preprocessor_config.json", "processor_config.json")
        if not [name for name in files if self._settings(folder / name)]:
            raise OSError(f"it has no {files[0]}, so it is no model of images")
        prepare = AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
        run = getattr(model, "get_image_features", model)  # CLIP's image tower
        # A ViT that was saved as a classifier has none: its head reads the first token instead.
        self.untrained_pooler = any(name.startswith("pooler.") for name in self._absent)

        def embed(images: Any) -> Any:
            out = run(**prepare(images=images, return_tensors="pt").to(self._device))
            if not hasattr(out, "last_hidden_state"):
                return out.flatten(1)
            if getattr(out, "pooler_output", None) is not None and not self.untrained_pooler:
                return out.pooler_output.flatten(1)
            states = out.last_hidden_state  # (n, tokens, d), or (n, d, height, width)
            if states.ndim == 4:
                return states.mean(dim=(2, 3))
            has_class_token = hasattr(getattr(model, "embeddings", None), "cls_token")
            return states[:, 0] if has_class_token else states.mean(dim=1)

        self._embed = embed

    def _features(self, items: list[Image.Image]) -> np.ndarray:
        """Each image's own are standardised, which needs no statistics of anyone's data."""
        import torch

        with torch.inference_mode():
            x = self._embed(items).float().cpu().numpy()
        return (x - x.mean(axis=1, keepdims=True)) / np.maximum(x.std(axis=1, keepdims=True), 1e-12)

    def _content(self, item: Image.Image) -> bytes:
        return f"{item.size}".encode() + item.tobytes()


def load_encoder(name: str, digest: str | None = None) -> Encoder:
    """With the `digest` that a study agreed on, any other model of that name is refused."""
    return Encoder.load(name, digest)


def distance_inputs(data: Dataset, rows: np.ndarray, layout: Schema) -> np.ndarray:
    """The features (n, d) on which distances are measured."""
    if layout.encoder is None:
        return data.inputs(rows, layout).reshape(len(rows), -1)
    encoder = load_encoder(layout.encoder, layout.encoder_digest)
    if encoder.untrained_pooler and layout.encoder_digest is None:
        raise RefusalError(
            f"this study has no digest of '{layout.encoder}', and used a pooler that was drawn at "
            "random, so its features cannot be made again; run a new study"
        )
    return encoder.encode(data, rows, layout.windows)


def model_inputs(
    data: Dataset, rows: np.ndarray, layout: Schema, missing: bool = False
) -> np.ndarray:
    """`missing` is the learner's `reads_missing`."""
    if layout.head:
        return distance_inputs(data, rows, layout)
    return data.inputs(rows, layout, missing)
