"""The baseline of XGBoost under Flower's own FedXgbBagging, on a grid inside this process."""

import logging
import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import xgboost
from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.serverapp.strategy import FedXgbBagging

from marketplace.runtime.embedded import EmbeddedGrid

_TREES = 100  # over all sellers and rounds, which is as many as scikit-learn grows
_DEPTH = 8  # as in Flower's XGBoost quickstart


class _Sellers(EmbeddedGrid):
    """Each node loads the global model, adds one tree on its own rows, and returns that tree."""

    def __init__(self, rows: list[xgboost.DMatrix], parameters: dict[str, Any]) -> None:
        super().__init__([])
        self._rows, self._parameters = dict(enumerate(rows, 2)), parameters

    def get_node_ids(self) -> Iterable[int]:
        return list(self._rows)

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> Iterable[Message]:
        return list(map(self._boost, sorted(messages, key=lambda m: m.metadata.dst_node_id)))

    def _boost(self, message: Message) -> Message:
        rows = self._rows[message.metadata.dst_node_id]
        start = _model(message.content.array_records["arrays"]) or None
        booster = xgboost.train(self._parameters, rows, 1, xgb_model=start)
        newest = booster[booster.num_boosted_rounds() - 1].save_raw("json")
        counted = MetricRecord({"num-examples": rows.num_row()})
        content = RecordDict({"arrays": _record(bytes(newest)), "metrics": counted})
        return Message(content, reply_to=message)


def _record(model: bytes) -> ArrayRecord:
    return ArrayRecord([np.frombuffer(model, dtype=np.uint8)])


def _model(record: ArrayRecord) -> bytearray:
    return bytearray(record["0"].numpy().tobytes())


def bagged_outputs(
    x: list[pd.DataFrame], y: list[np.ndarray], new: pd.DataFrame, classes: int, eta: float
) -> np.ndarray:
    """Predictions (n, classes) for `new`, from the sellers' x and y. A regression has one class.

    The strategy keeps one tree from each reply, where a model of many classes needs one for each
    class. So each of many classes gets a federation of its own, against the rest.
    """

    def margins(targets: list[np.ndarray]) -> np.ndarray:
        mean = float(np.concatenate(targets).mean())
        parameters = {
            "objective": "binary:logistic" if classes > 1 else "reg:squarederror",
            "base_score": min(max(mean, 1e-6), 1 - 1e-6) if classes > 1 else mean,
            "eta": eta,
            "max_depth": _DEPTH,
            "nthread": 1,
        }
        pairs = zip(x, targets, strict=True)
        grid = _Sellers([xgboost.DMatrix(*p, enable_categorical=True) for p in pairs], parameters)
        strategy = FedXgbBagging(fraction_evaluate=0, min_train_nodes=1, min_available_nodes=1)
        result = strategy.start(grid, _record(b""), num_rounds=math.ceil(_TREES / len(x)))
        booster = xgboost.Booster(parameters, model_file=_model(result.arrays))
        return booster.predict(xgboost.DMatrix(new, enable_categorical=True), output_margin=True)

    logging.getLogger("flwr").setLevel(logging.ERROR)
    if classes == 1:
        return margins(y)[:, None]
    if classes == 2:
        return np.column_stack([np.zeros(len(new)), margins(y)])
    return np.column_stack([margins([own == label for own in y]) for label in range(classes)])
