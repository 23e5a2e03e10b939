"""Features of free text from a pretrained sentence encoder."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from marketplace.data.pretrained import BATCH, Pretrained

_LONGEST = 512  # tokens, for a model that states no limit of its own
_VOCABULARIES = ("tokenizer.json", "vocab.txt", "vocab.json", "merges.txt", "*.model")
_TOKENIZER_SETTINGS = ("tokenizer_config.json", "special_tokens_map.json", "added_tokens.json")
# The older names of sentence-transformers for its poolings, in the order that it joins them.
_POOLINGS = {
    "cls_token": "cls",
    "max_tokens": "max",
    "mean_tokens": "mean",
    "mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "weightedmean_tokens": "weightedmean",
    "lasttoken": "lasttoken",
}


class SentenceEncoder(Pretrained[str]):
    """A model of sentence-transformers as its modules.json lays it out, or any of transformers."""

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """Float32 (n, width): a row of length 1 for each text, or of zeros for an empty one."""
        texts = [text.strip() for text in texts]
        # Texts of like length share a batch, which then needs little padding.
        distinct = sorted(set(texts) - {""}, key=lambda text: (len(text), text))
        found = self._cached(distinct[n : n + BATCH] for n in range(0, len(distinct), BATCH))
        row = {text: number for number, text in enumerate([*distinct, ""])}
        return np.pad(found, ((0, 1), (0, 0)))[[row[text] for text in texts]]

    def _load(self, folder: Path) -> str:
        modules = self._settings(folder / "modules.json") or [{"type": "Transformer", "path": ""}]
        self._poolings = ["mean"]
        self._layers: list[Callable[[Any], Any]] = []  # that follow the pooling
        for module in modules:
            path = folder / module["path"]
            match kind := module["type"].rpartition(".")[2]:
                case "Transformer":
                    self._load_transformer(path)
                case "Pooling":
                    self._poolings = _poolings(self._settings(path / "config.json"))
                case "Dense":
                    self._layers.append(self._dense(path))
                case "Normalize":
                    self._layers.append(_unit_length)
                case _:
                    raise ValueError(f"its module {kind} is not supported")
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

    def _dense(self, folder: Path) -> Callable[[Any], Any]:
        import torch
        from safetensors.torch import load_file

        activation = self._settings(folder / "config.json")["activation_function"].split(".")[-1]
        if activation not in ("Identity", "Tanh", "ReLU", "GELU"):
            raise ValueError(f"its activation {activation} is not supported")
        self._weights(folder)
        state = {n: w.float() for n, w in load_file(folder / "model.safetensors").items()}
        activate = getattr(torch.nn, activation)()
        return lambda x: activate(x @ state["linear.weight"].T + state.get("linear.bias", 0))

    def _features(self, items: list[str]) -> np.ndarray:
        import torch

        texts = [text.lower() for text in items] if self._lower else items
        tokens = self._tokenizer(
            texts, padding=True, truncation=True, max_length=self._length, return_tensors="pt"
        )
        mask = tokens["attention_mask"]
        with torch.inference_mode():
            states = self._model(
                input_ids=tokens["input_ids"].to(self._device), attention_mask=mask.to(self._device)
            ).last_hidden_state.cpu()
            x = torch.cat([_pooled(states, mask, pooling) for pooling in self._poolings], dim=1)
            for layer in self._layers:
                x = layer(x)
            return _unit_length(x).numpy()

    def _content(self, item: str) -> bytes:
        return item.encode()


def load_sentence_encoder(name: str, digest: str | None = None) -> SentenceEncoder:
    """With the `digest` that a study agreed on, any other model of that name is refused."""
    return SentenceEncoder.load(name, digest)


def _poolings(settings: dict[str, Any]) -> list[str]:
    flagged = [new for old, new in _POOLINGS.items() if settings.get(f"pooling_mode_{old}")]
    chosen = settings.get("pooling_mode") or flagged or "mean"
    return [chosen] if isinstance(chosen, str) else chosen


def _pooled(states: Any, mask: Any, pooling: str) -> Any:
    """One vector (n, d) from the tokens' `states` (n, tokens, d). `mask` is 0 on the padding."""
    counts, mask = mask.sum(dim=1), mask[:, :, None]
    match pooling:
        case "cls":
            return states[:, 0]
        case "lasttoken":
            return states[range(len(states)), counts - 1]
        case "max":
            return states.masked_fill(mask == 0, -np.inf).amax(dim=1)
        case "mean":
            return (states * mask).sum(dim=1) / counts[:, None]
        case "mean_sqrt_len_tokens":
            return (states * mask).sum(dim=1) / counts[:, None].sqrt()
        case "weightedmean":
            weights = mask * mask.cumsum(dim=1)
            return (states * weights).sum(dim=1) / weights.sum(dim=1)
    raise ValueError(f"its pooling {pooling} is not supported")


def _unit_length(x: Any) -> Any:
    return x / x.norm(dim=1, keepdim=True).clamp(min=1e-12)
