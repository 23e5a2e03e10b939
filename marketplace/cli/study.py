"""`fedmarket run`, `quote`, `accept`, `value` and `train`."""

import os
import sys
from argparse import Namespace
from pathlib import Path

from marketplace.cli.display import show_result
from marketplace.cli.help import settings_text
from marketplace.cli.progress import progress
from marketplace.cli.tools import leading_paths
from marketplace.config.compose import configure, sweep
from marketplace.errors import InputError
from marketplace.study.result import load_result


def import_from_here() -> None:
    """Let a _target_ name a module in the working folder, here and in child processes."""
    sys.path.append(os.getcwd())
    os.environ["PYTHONPATH"] = os.pathsep.join(
        filter(None, [os.environ.get("PYTHONPATH"), os.getcwd()])
    )


def run(options: Namespace) -> None:
    jobs = sweep(options.overrides) if options.multirun else [options.overrides]
    if options.cfg:
        print("\n---\n".join(map(settings_text, jobs)))
        return
    from marketplace.runtime.launch import launch

    every = [configure(job) for job in jobs]  # all are checked before the first runs
    if any(settings.model.target or settings.strategy.target for settings in every):
        import_from_here()
    for number, (job, settings) in enumerate(zip(jobs, every, strict=True)):
        if options.multirun:
            print(f"\nStudy {number + 1} of {len(jobs)}: {' '.join(job)}", flush=True)
            if settings.out is not None:
                settings = settings.model_copy(update={"out": Path(settings.out, str(number))})
        with progress() as watch:
            if options.command == "quote":
                out = launch("run", settings, watch, "quote")
            else:
                out = launch(options.command, settings, watch)
        _show(out)


def accept(options: Namespace) -> None:
    from marketplace.runtime import launch

    [out], offer = leading_paths(options, 1), None
    for word in [word for word in options.overrides if word.startswith("offer=")]:
        if not (number := word.removeprefix("offer=")).isdecimal():
            raise InputError(f"{word} must be the number of an offer, counted from 0")
        offer = int(number)
        options.overrides.remove(word)
    import_from_here()
    with progress() as watch:
        launch.accept(out, offer, options.overrides, watch)
    _show(out)


def _show(out: Path) -> None:
    from marketplace.report.page import write_report

    write_report(out)
    show_result(load_result(out), out)
