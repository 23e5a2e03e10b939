"""A finished blend: its predictions, and its file."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from marketplace.formats import upgraded
from marketplace.formats.model import BLEND
from marketplace.learning.blend.features import KINDS, Features, Scaling
from marketplace.learning.modelfile import damaged
from marketplace.records import Frozen
from marketplace.schema import Column
from marketplace.tasks import Task

if TYPE_CHECKING:
    from scipy.sparse import csr_array

BLEND_FILE = "blend.safetensors"
Estimates = Mapping[str, np.ndarray]  # (n, outputs), by the name of the purchased model
Values = Mapping[str, "np.ndarray | csr_array"]  # (n, features), by the name of the smoother


def at(purchase: Estimates, rows: np.ndarray) -> Estimates:
    return {model: estimates[rows] for model, estimates in purchase.items()}


class Member(Frozen):
    """A purchased model, a smoother, or their sum."""

    purchased: str | None = None
    smoother: str | None = None
    power: float = 1.0  # see `Task.sharpened`
    weight: float

    @property
    def kind(self) -> Literal["own", "purchased", "adapted"]:
        if self.purchased is None:
            return "own"
        return "adapted" if self.smoother else "purchased"

    @property
    def name(self) -> str:
        return f"{self.kind} {' by '.join(filter(None, (self.purchased, self.smoother)))}"


class _Card(Frozen):
    format: Literal[5] = 5
    members: list[Member]
    kinds: dict[str, str]  # of each smoother's features
    offsets: list[float]
    categories: list[Column]
    texts: list[Column]
    calibration: list[float]


@dataclass(frozen=True)
class Blend:
    members: list[Member]
    offsets: np.ndarray  # (outputs,): added to the outputs before they become answers
    scaling: Scaling | None = None
    features: dict[str, Features] = field(default_factory=dict)  # by smoother
    # By the name of each member with a smoother: its readout, and its intercept as a last row.
    readouts: dict[str, np.ndarray] = field(default_factory=dict)
    # By these it widens the schema: its further categories, and then its further text.
    columns: list[Column] = field(default_factory=list)
    calibration: list[float] = field(default_factory=list)  # see `Task.calibration`

    @property
    def purchased(self) -> set[str]:
        return {member.purchased for member in self.members if member.purchased}

    def outputs(self, x: np.ndarray, purchased: Estimates, task: Task) -> np.ndarray:
        """The task's outputs (n, outputs), for rows with NaN where missing."""
        return self.outputs_from(self.values(x), purchased, task)

    def values(self, x: np.ndarray) -> Values:
        z = self.scaling(x) if self.scaling else x
        return {name: features(z) for name, features in self.features.items()}

    def outputs_from(self, values: Values, purchased: Estimates, task: Task) -> np.ndarray:
        both = zip(self.members, self.estimates(values, purchased, task), strict=True)
        return task.outputs_of(np.asarray(sum(member.weight * own for member, own in both)))

    def estimates(self, values: Values, purchased: Estimates, task: Task) -> Iterator[np.ndarray]:
        """Those of each member (n, outputs)."""
        for member in self.members:
            estimates = purchased[member.purchased] if member.purchased else np.zeros(1)
            if member.smoother:
                readout = self.readouts[member.name]
                estimates = estimates + values[member.smoother] @ readout[:-1] + readout[-1]
                estimates = task.sharpened(estimates, member.power)
            yield estimates

    def to_bytes(self) -> bytes:
        names = {kind: name for name, kind in KINDS.items()}
        kinds = {smoother: names[type(features)] for smoother, features in self.features.items()}
        texts = [column for column in self.columns if column.text]
        card = _Card(
            members=self.members,
            kinds=kinds,
            offsets=self.offsets.tolist(),
            categories=[column for column in self.columns if not column.text],
            texts=texts,
            calibration=self.calibration,
        )
        groups = {name: vars(features) for name, features in self.features.items()}
        groups |= {"readout": self.readouts, "scaling": vars(self.scaling) if self.scaling else {}}
        arrays = {
            f"{group}/{name}": np.ascontiguousarray(array)
            for group, own in groups.items()
            for name, array in own.items()
        }
        return safetensors.numpy.save(arrays, {"fedmarket": card.model_dump_json()})

    @classmethod
    def from_bytes(cls, stored: Any, content: bytes, path: Path) -> "Blend":
        """`stored` is the card in the metadata of `content`, which was read from `path`."""
        try:
            card = _Card.model_validate(upgraded(stored, BLEND))
            groups: dict[str, dict[str, np.ndarray]] = {}
            for key, array in safetensors.numpy.load(content).items():
                group, name = key.split("/")
                groups.setdefault(group, {})[name] = array
            features = {s: KINDS[kind](**groups.get(s, {})) for s, kind in card.kinds.items()}
            scaling = Scaling(**groups["scaling"]) if features else None
        except (SafetensorError, KeyError, TypeError, ValueError):
            raise damaged(path) from None
        readouts, columns = groups.get("readout", {}), card.categories + card.texts
        offsets = np.array(card.offsets)
        return cls(card.members, offsets, scaling, features, readouts, columns, card.calibration)
