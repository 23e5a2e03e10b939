"""What the encoders of images and of sentences share: their files, digest, checks and cache."""

import hashlib
import json
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import closing
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

import numpy as np
from safetensors import safe_open

from marketplace.errors import InputError, RefusalError
from marketplace.files import user_folder

Item = TypeVar("Item")

BATCH = 32
_EXTRA = ("huggingface_hub", "sentence_transformers", "timm", "transformers")
_WEIGHTS, _SHARDS = "model.safetensors", "model.safetensors.index.json"
_DOWNLOADED = ["*.json", "*.txt", "*.model", _WEIGHTS, f"*/{_WEIGHTS}", "model-*.safetensors"]
# Entries of a settings file that say who wrote it, and do not change any feature.
_PROVENANCE = ("transformers_version", "_name_or_path", "name_or_path")


class Pretrained(ABC, Generic[Item]):
    """A model from the Hugging Face hub or from a folder. No pickle is read and no code is fetched.

    `digest` covers its weights and preprocessing. It is made from the model's files, and not from
    what a library builds of them, so that it does not depend on the libraries' versions.
    """

    _library = "transformers"  # that runs it

    def __init__(self, name: str) -> None:
        self.name = name
        self._digest = hashlib.sha256()
        self._absent: list[str] = []  # weights that the model has and its checkpoint lacks
        try:
            import torch
            from huggingface_hub.utils import disable_progress_bars

            disable_progress_bars()
            self._device = "cuda" if torch.cuda.is_available() else "cpu"
            probe = self._load(Path(name) if Path(name).is_dir() else _download(name))
            features = self._features([probe])
            if not np.isfinite(features).all():
                raise ValueError(lacking(self._absent) if self._absent else "it gives NaN")
            if not np.allclose(features, self._features([probe]), atol=1e-3):
                raise ValueError("it gives different features each time, as by random masking")
        except ImportError as error:
            needed = error.name in _EXTRA
            reason = "pip install 'fedmarket[encoders]'" if needed else _reason(error)
            raise InputError(f"the encoder '{name}' needs a package: {reason}") from None
        except Exception as error:  # the hub's clients raise many kinds
            raise InputError(f"the encoder '{name}' cannot be loaded: {_reason(error)}") from None
        self.width: int = features.shape[1]
        self.digest = self._digest.hexdigest()
        # Another version of a library may resize or round a little differently.
        self._identity = f"{self.digest}{version(self._library)}".encode()

    @classmethod
    def load(cls, name: str, digest: str | None = None) -> Self:
        """The model, kept in memory until its folder changes. It must have `digest`, if given."""
        folder = Path(name).absolute()
        files = [file for file in (*folder.glob("*"), *folder.glob("*/*")) if file.is_file()]
        stamps = frozenset((file, file.stat().st_ctime_ns, file.stat().st_size) for file in files)
        model: Self = _kept(cls, name, stamps)
        if digest not in (None, model.digest):
            raise RefusalError(
                f"the encoder '{name}' has other weights or preprocessing than the study used "
                f"(digest {model.digest:.12}, not {digest:.12}); restore the study's copy of it"
            )
        return model

    @abstractmethod
    def _load(self, folder: Path) -> Item:
        """Build the model, reading files through the methods below. Returns an input to try."""

    @abstractmethod
    def _features(self, items: list[Item]) -> np.ndarray:
        """Float32 (n, width)."""

    @abstractmethod
    def _content(self, item: Item) -> bytes:
        """Bytes that tell one input from any other."""

    def _settings(self, path: Path) -> Any:
        """A JSON file's content, or {} if there is no such file. It enters the digest."""
        content = json.loads(path.read_bytes()) if path.exists() else {}
        self._digest.update(json.dumps(_without_provenance(content), sort_keys=True).encode())
        return content

    def _weights(self, folder: Path, sharded: bool = True) -> set[str]:
        """The names of a checkpoint's tensors. Their values enter the digest.

        A library that reads no `sharded` checkpoint would fall back on pickled weights beside one.
        """
        import torch

        if (folder / _WEIGHTS).exists():
            shards = {_WEIGHTS}
        elif sharded and (folder / _SHARDS).exists():
            shards = set(json.loads((folder / _SHARDS).read_bytes())["weight_map"].values())
        else:
            raise OSError(f"it has no {_WEIGHTS}, and pickled weights are not read")
        hashes = {}
        for shard in shards:
            with safe_open(folder / shard, "pt") as file:
                for name in file.keys():  # noqa: SIM118
                    content = file.get_tensor(name).flatten().view(torch.uint8).numpy()
                    hashes[name] = hashlib.sha256(content).hexdigest()
        self._digest.update(json.dumps(hashes, sort_keys=True).encode())
        return set(hashes)

    def _transformer(self, folder: Path) -> Any:
        """The model of the library transformers in `folder`, without its head.

        That library draws at random the weights that a checkpoint lacks. They are set to NaN here,
        so the first features show whether they depend on any.
        """
        from transformers import AutoModel
        from transformers.utils import logging

        logging.set_verbosity_error()
        logging.disable_progress_bar()
        self._weights(folder)
        model, found = AutoModel.from_pretrained(
            folder, use_safetensors=True, trust_remote_code=False, output_loading_info=True
        )
        state = model.float().eval().to(self._device).state_dict()
        self._absent = sorted(n for n in found["missing_keys"] if state[n].is_floating_point())
        for name in self._absent:
            state[name].fill_(np.nan)
        return model

    def _cached(self, batches: Iterable[Sequence[Item]]) -> np.ndarray:
        """The features (n, width) of all the batches' items, each computed once on this machine."""
        path = user_folder("XDG_CACHE_HOME", ".cache") / "features-1.db"
        rows: list[bytes] = []
        try:
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            with closing(sqlite3.connect(path, timeout=600)) as db:
                db.execute("CREATE TABLE IF NOT EXISTS features (key TEXT PRIMARY KEY, value BLOB)")
                for batch in batches:
                    rows += self._look_up(db, batch)
        except (OSError, sqlite3.DatabaseError) as error:
            raise InputError(
                f"the cache {path} cannot be used ({error}); remove it, or set XDG_CACHE_HOME"
            ) from None
        return np.frombuffer(bytearray().join(rows), np.float32).reshape(-1, self.width)

    def _look_up(self, db: sqlite3.Connection, items: Sequence[Item]) -> list[bytes]:
        keys = [hashlib.sha256(self._identity + self._content(item)).hexdigest() for item in items]
        marks = ",".join("?" * len(keys))
        known = dict(db.execute(f"SELECT key, value FROM features WHERE key IN ({marks})", keys))
        if new := {key: item for key, item in zip(keys, items, strict=True) if key not in known}:
            fresh = dict(zip(new, map(bytes, self._features(list(new.values()))), strict=True))
            with db:
                db.executemany("INSERT OR IGNORE INTO features VALUES (?, ?)", fresh.items())
            known |= fresh
        return [known[key] for key in keys]


def lacking(names: Sequence[str]) -> str:
    return f"its checkpoint lacks {len(names)} of the model's weights, such as {names[0]}"


@lru_cache(maxsize=4)
def _kept(kind: Any, name: str, stamps: object) -> Any:
    return kind(name)


def _download(name: str) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import HFValidationError

    try:
        folder = Path(snapshot_download(name, allow_patterns=_DOWNLOADED))
    except HFValidationError:
        raise OSError("there is no such folder") from None
    if any(folder.rglob("*.safetensors")):
        return folder
    from transformers.safetensors_conversion import auto_conversion

    # The hub keeps the safetensors of older models, CLIP among them, in a pull request.
    revision = auto_conversion(name)[1]
    return Path(snapshot_download(name, revision=revision, allow_patterns=_DOWNLOADED))


def _without_provenance(content: Any) -> Any:
    if not isinstance(content, dict):
        return content
    return {k: _without_provenance(v) for k, v in content.items() if k not in _PROVENANCE}


def _reason(error: Exception) -> str:
    return " ".join(str(error).split())[:300] or type(error).__name__
