"""`fedmarket run`, `quote`, `accept`, `refit`, `value` and `train`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from marketplace.cli.arguments import Overrides, StudyFolder, import_from_here, word
from marketplace.errors import InputError

Multirun = Annotated[
    bool, Option("--multirun", "-m", help="Run one study for each value, as in seed=1,2,3.")
]
Cfg = Annotated[bool, Option("--cfg", "-c", help="Show all settings, and run nothing.")]
Resolve = Annotated[bool, Option("--resolve", hidden=True)]  # Hydra's, for what --cfg does anyway


def run(
    overrides: Overrides, multirun: Multirun = False, cfg: Cfg = False, resolve: Resolve = False
) -> None:
    """Find what to buy from whom, buy it if it helps, and train on it."""
    _study("run", overrides, multirun, cfg, resolve)


def quote(
    overrides: Overrides, multirun: Multirun = False, cfg: Cfg = False, resolve: Resolve = False
) -> None:
    """As run, but stop at the verdict and the offers, and buy nothing."""
    _study("quote", overrides, multirun, cfg, resolve)


def value(
    overrides: Overrides, multirun: Multirun = False, cfg: Cfg = False, resolve: Resolve = False
) -> None:
    """Measure each seller's distance to your data, and train nothing."""
    _study("value", overrides, multirun, cfg, resolve)


def train(
    overrides: Overrides, multirun: Multirun = False, cfg: Cfg = False, resolve: Resolve = False
) -> None:
    """Buy a mixture of your own choice, and train on it."""
    _study("train", overrides, multirun, cfg, resolve)


def accept(study: StudyFolder, overrides: Overrides) -> None:
    """Buy a quote, and finish its study.

    With offer=K, buy the quote's offer of that number in place of the recommended one. After a
    purchase, that tops it up, and you pay only for the added rows. Without an offer, it then
    repairs the model's files, and charges nothing.
    """
    from marketplace.cli.progress import progress
    from marketplace.runtime import launch

    offers, offer = [own for own in overrides if own.startswith("offer=")], None
    for typed in offers:
        if not (number := typed.removeprefix("offer=")).isdecimal():
            raise InputError(f"{typed} must be the number of an offer, counted from 0")
        offer = int(number)
    import_from_here()
    with progress() as watch:
        launch.accept(study, offer, [own for own in overrides if own not in offers], watch)
    _show(study)


def refit(study: StudyFolder, data: Annotated[Path | None, word("[FILE]")] = None) -> None:
    """Finish the models that you own again, on your present rows.

    FILE is by default the buyer's file of the study's market. No seller is asked, and nothing is
    owed.
    """
    from marketplace import api
    from marketplace.cli.display import say
    from marketplace.report.words import Words

    import_from_here()
    words = Words(result := api.refit(study, data))
    say(*filter(None, [result.warnings[-1], *words.achieved(), words.model()]))


def _study(
    command: Literal["run", "quote", "value", "train"],
    overrides: list[str],
    multirun: bool,
    cfg: bool,
    resolve: bool,
) -> None:
    from marketplace.config.compose import configure, sweep

    if resolve and not cfg:
        raise InputError("--resolve goes with --cfg")
    jobs = sweep(overrides) if multirun else [overrides]
    if cfg:
        print("---\n".join(map(_settings_text, jobs)), end="")
        return
    from marketplace.cli.progress import progress
    from marketplace.runtime.launch import launch

    every = [configure(job) for job in jobs]  # all are checked before the first runs
    if any(settings.model.target or settings.strategy.target for settings in every):
        import_from_here()
    for number, (job, settings) in enumerate(zip(jobs, every, strict=True)):
        if multirun:
            print(f"\nStudy {number + 1} of {len(jobs)}: {' '.join(job)}", flush=True)
            if settings.out is not None:
                settings = settings.model_copy(update={"out": Path(settings.out, str(number))})
        with progress() as watch:
            if command == "quote":
                out = launch("run", settings, watch, "quote")
            else:
                out = launch(command, settings, watch)
        _show(out)


def _settings_text(overrides: list[str]) -> str:
    import yaml

    from marketplace.config.compose import composed

    return yaml.safe_dump(composed(overrides), sort_keys=False, default_flow_style=None, width=90)


def _show(out: Path) -> None:
    from marketplace.cli.display import show_result
    from marketplace.report.page import write_report
    from marketplace.study.result import load_result

    write_report(out)
    show_result(load_result(out), out)
