"""The Python API. docs/api.md has examples."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from marketplace.config.compose import GROUPS, configure
from marketplace.config.settings import Command, Settings
from marketplace.errors import InputError, MarketError
from marketplace.study.request import Step
from marketplace.study.result import Catalog, Result, load_result

if TYPE_CHECKING:
    from marketplace.prediction.estimator import StudyClassifier, StudyRegressor, StudySurvival

__all__ = [
    "Catalog",
    "InputError",
    "MarketError",
    "Result",
    "accept",
    "catalog",
    "export",
    "load_model",
    "load_result",
    "predict",
    "quote",
    "refit",
    "run",
    "train",
    "value",
    "value_arrays",
]

Rows = ArrayLike | tuple[ArrayLike, ArrayLike]


def run(*overrides: str, **settings: Any) -> Result:
    """The whole study. Give settings as on the command line, as keywords, or both."""
    return _study("run", overrides, settings)


def quote(*overrides: str, **settings: Any) -> Result:
    """As `run`, but it stops before anything is bought."""
    return _study("run", overrides, settings, "quote")


def accept(study: str | Path, *overrides: str, offer: int | None = None) -> Result:
    """Buy the quote in a study's folder, or its offer of that number, and finish the study."""
    from marketplace.report.page import write_report
    from marketplace.runtime import launch

    if offer is not None and offer < 0:
        raise InputError(f"offer={offer} must be the number of an offer, counted from 0")
    launch.accept(Path(study), offer, overrides)
    write_report(Path(study))
    return load_result(study)


def refit(study: str | Path, data: str | Path | None = None) -> Result:
    """Finish a study's models again on the buyer's present rows. Nothing is owed."""
    from marketplace.report.page import write_report
    from marketplace.runtime.refit import refit

    refit(Path(study), None if data is None else Path(data))
    write_report(Path(study))
    return load_result(study)


def catalog(*overrides: str, **settings: Any) -> Catalog:
    """What each seller offers. Nothing is released, and nothing trained."""
    from marketplace.runtime import launch

    return launch.catalog(_configured(overrides, settings))


def value(*overrides: str, **settings: Any) -> Result:
    """Releases and distances only; with `budget`, also the mixture of least distance."""
    return _study("value", overrides, settings)


def train(*overrides: str, **settings: Any) -> Result:
    """Formal training at `mixture`."""
    return _study("train", overrides, settings)


def value_arrays(
    sellers: Mapping[str, Rows], buyer: Rows, *overrides: str, **settings: Any
) -> Result:
    """`value` for arrays in memory. A party is a tuple (x, y); an unlabelled buyer is x alone."""
    from tempfile import TemporaryDirectory

    from marketplace.data.memory import write_market

    with TemporaryDirectory(prefix="fedmarket-") as scratch:
        folder = Path(scratch)
        write_market(folder, sellers, buyer)
        place = {"market.path": folder, "out": folder / "out", "runtime.state": folder / "state"}
        if any(override.partition("=")[0] == "runtime.state" for override in overrides):
            del place["runtime.state"]
        return value("market=folder", *overrides, **(place | settings))


def predict(study: str | Path, data: str | Path, *overrides: str) -> list[str] | list[float]:
    """One prediction for each row of a file, or each image of a folder in the order of paths."""
    from marketplace.prediction import Batch, opened, predict_file

    def answers(batches: Iterator[Batch]) -> list[Any]:
        return [answer for batch in batches for answer in batch.answers]

    return predict_file(*opened(Path(study), overrides), Path(data), answers)


def load_model(study: str | Path) -> "StudyClassifier | StudyRegressor | StudySurvival":
    """A study's model as a fitted scikit-learn estimator, for data frames and arrays."""
    from marketplace.prediction.estimator import load_estimator

    return load_estimator(Path(study))


def export(study: str | Path, output: str | Path) -> None:
    """Write a study's whole model as an ONNX file."""
    from marketplace.export import export_model

    export_model(Path(study), Path(output))


def _configured(overrides: tuple[str, ...], values: dict[str, Any]) -> Settings:
    chosen = [f"{key}={values.pop(key)}" for key in GROUPS if isinstance(values.get(key), str)]
    return configure([*overrides, *chosen], values)


def _study(
    command: Command, overrides: tuple[str, ...], values: dict[str, Any], step: Step = "buy"
) -> Result:
    from marketplace.report.page import write_report
    from marketplace.runtime.launch import launch

    out = launch(command, _configured(overrides, values), step=step)
    write_report(out)
    return load_result(out)
