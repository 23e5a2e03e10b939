"""`fedmarket run`, `value` and `train`."""

import os
import sys
from argparse import Namespace
from pathlib import Path

from marketplace.cli.display import show_result
from marketplace.cli.help import settings_text
from marketplace.cli.progress import progress
from marketplace.config.compose import configure, sweep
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
    from marketplace.report.page import write_report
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
            out = launch(options.command, settings, watch)
        write_report(out)
        show_result(load_result(out), out)
