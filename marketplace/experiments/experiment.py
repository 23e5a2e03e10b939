"""What experiments and benchmarks share: their settings, their notebook and their output."""

import hashlib
import json
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from marketplace.config.compose import configure
from marketplace.errors import InputError
from marketplace.files import write_whole
from marketplace.records import Frozen

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Row = dict[str, Any]


class Experiment(Frozen):
    name: str
    preset: str
    out: Path
    cifar10: Path | None
    tables: Path | None = None
    cases: list[str]
    studies: PositiveInt | None = None
    seeds: list[int] = Field(min_length=1)
    mixtures: int = Field(ge=6)
    scale: PositiveFloat
    training: list[str]
    study: list[str]
    extra: list[str] = Field(default_factory=list)  # the user's, applied last

    def rows(self, in_the_paper: int) -> int:
        return round(in_the_paper * self.scale)

    def data(self, dataset: str) -> list[str]:
        root = [f"market.root={self.cifar10}"] if dataset == "cifar10" and self.cifar10 else []
        return [f"market.dataset={dataset}", *root]

    def overrides(self, *own: str) -> list[str]:
        """Later keys replace earlier ones, and a new choice for a group drops its old details.

        An experiment measures the purchased network alone, unless it asks for more.
        """
        merged: dict[str, str] = {}
        for override in ("model=mlp", "own_rows=false", *own, *self.study, *self.extra):
            key = override.partition("=")[0]
            if merged.get(key, override) != override and key != "market":
                merged = {k: v for k, v in merged.items() if not k.startswith(f"{key}.")}
            merged[key] = override
        configure(list(merged.values()))
        return list(merged.values())

    def only(self, known: Sequence[str]) -> list[str]:
        if unknown := [case for case in self.cases if case not in known]:
            raise InputError(f"cases has '{unknown[0]}'; choose from {', '.join(known)}")
        return self.cases

    def noted(self, key: Sequence[Any], measure: Callable[[], Any]) -> Any:
        """Measure once. The notes in `out` let a long run be interrupted, or shared by two."""
        text = json.dumps([version("fedmarket"), *key])
        path = self.out / "notes" / f"{hashlib.sha256(text.encode()).hexdigest()[:16]}.json"
        if not path.exists():
            print(*(" ".join(k) if isinstance(k, list) else k for k in key), file=sys.stderr)
            write_whole(path, json.dumps(measure(), default=np.ndarray.tolist))
        return json.loads(path.read_bytes())


@dataclass(frozen=True)
class Findings:
    """`table` is printed. It is saved beside `details`, the numbers behind it."""

    table: list[Row]
    details: Any = None
    figure: "Figure | None" = None
    further: dict[str, list[Row]] = field(default_factory=dict)  # tables, by name

    def save(self, experiment: Experiment) -> Path:
        path = experiment.out / f"{experiment.name}.json"
        content = {
            "format": 1,
            "settings": experiment.model_dump(mode="json"),
            "table": self.table,
            "details": self.details,
            **self.further,
        }
        write_whole(path, json.dumps(content, indent=1, default=lambda value: value.tolist()))
        if self.figure is not None:
            self.figure.savefig(path.with_suffix(".png"), dpi=110)
        return path


def spread(values: Sequence[float] | np.ndarray, digits: int = 2) -> str:
    """The mean and the standard deviation over seeds."""
    doubt = f" ± {np.std(values, ddof=1):.{digits}f}" if len(values) > 1 else ""
    return f"{np.mean(values):.{digits}f}{doubt}"
