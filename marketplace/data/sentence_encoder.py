"""Features of free text from a pretrained sentence encoder."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from marketplace.data.pretrained import BATCH, Pretrained

_LONGEST = 512  # tokens, for a model that states no limit of its own
_VOCABULARIES = ("tokenizer.json", "vocab.txt", "vocab.json", "merges.txt", "*.model")
_TOKENIZER_SETTINGS = ("tokenizer_config.json", "special_tokens_map.json", "added_tokens.json")


class SentenceEncoder(Pretrained[str]):
    """A model of sentence-transformers as its modules.json lays it out, or any of transformers.

    That library's modules pool the tokens. Its loader of whole models is not used, since it would
    accept pickles and missing weights, and follow settings that the digest does not cover.
    """

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """Float32 (n, width): a row of length 1 for each text, or of zeros for an empty one."""
        texts = [text.strip() for text in texts]
        # Texts of like length share a batch, which then needs little padding.
        distinct = sorted(set(texts) - {""}, key=lambda text: (len(text), text))
        found = self._cached(distinct[n : n + BATCH] for n in range(0, len(distinct), BATCH))
        row = {text: number for number, text in enumerate([*distinct, ""])}
        return np.pad(found, ((0, 1), (0, 0)))[[row[text] for text in texts]]

    def _load(self, folder: Path) -> str:
        import torch
        from sentence_transformers.sentence_transformer.modules import Normalize, Pooling

        modules = self._settings(folder / "modules.json") or [{"type": "Transformer", "path": ""}]
        layers = []  # that follow the pooling
        for module in modules:
            path = folder / module["path"]
            match kind := module["type"].rpartition(".")[2]:
                case "Transformer":
                    self._load_transformer(path)
                    pooling = Pooling(self._model.config.hidden_size, "mean")
                case "Pooling":
                    if self._settings(path / "config.json"):
                        pooling = Pooling.load(str(path), local_files_only=True)
                case "Dense":
                    layers.append(self._dense(path))
                case "Normalize":
                    layers.append(Normalize())
                case _:
                    raise ValueError(f"its module {kind} is not supported")
        self._head = torch.nn.Sequential(pooling, *layers, Normalize()).to(self._device)
        return "A sentence to try."

    def _load_transformer(self, folder: Path) -> None:
        from transformers import AutoTokenizer

        config = self._settings(folder / "config.json")
        own = self._settings(folder / "sentence_bert_config.json")
        model = self._transformer(folder)
        self._model = model.get_encoder() if hasattr(model, "decoder") else model
        if not (vocabularies := [file for name in _VOCABULARIES for file in folder.glob(name)]):
            raise OSError("it has no tokenizer, so it is no model of text")
        for file in sorted(vocabularies):
            if file.suffix == ".json":
                self._settings(file)
            else:  # Git may have changed the ends of its lines.
                self._digest.update(file.read_bytes().replace(b"\r\n", b"\n"))
        for name in _TOKENIZER_SETTINGS:
            self._settings(folder / name)
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        tokenizer.padding_side = "right"
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        positions = max(config.get("max_position_embeddings") or 0, 0) or _LONGEST
        self._length = own.get("max_seq_length") or min(tokenizer.model_max_length, positions)
        self._tokenizer, self._lower = tokenizer, own.get("do_lower_case", False)

    def _dense(self, folder: Path) -> Any:
        from sentence_transformers.sentence_transformer.modules import Dense

        activation = self._settings(folder / "config.json")["activation_function"]
        if not activation.startswith("torch.nn."):  # The library would take tanh in its place.
            raise ValueError(f"its activation {activation} is not supported")
        self._weights(folder, sharded=False)
        return Dense.load(str(folder), local_files_only=True)

    def _features(self, items: list[str]) -> np.ndarray:
        import torch

        texts = [text.lower() for text in items] if self._lower else items
        tokens = self._tokenizer(
            texts, padding=True, truncation=True, max_length=self._length, return_tensors="pt"
        )
        ids, mask = (tokens[name].to(self._device) for name in ("input_ids", "attention_mask"))
        with torch.inference_mode():
            states = self._model(input_ids=ids, attention_mask=mask).last_hidden_state
            pooled = self._head({"token_embeddings": states, "attention_mask": mask})
            return pooled["sentence_embedding"].cpu().numpy()

    def _content(self, item: str) -> bytes:
        return item.encode()


def load_sentence_encoder(name: str, digest: str | None = None) -> SentenceEncoder:
    """With the `digest` that a study agreed on, any other model of that name is refused."""
    return SentenceEncoder.load(name, digest)
