"""`fedmarket run`, `value` and `train`."""

import os
import sys
from argparse import Namespace
from pathlib import Path

from marketplace.cli.display import progress, show_result
from marketplace.cli.help import settings_text
from marketplace.config.compose import configure, sweep
from marketplace.config.settings import Settings
from marketplace.studies import study


def import_from_here() -> None:
    """Let model._target_ name a module in the working folder, here and in child processes."""
    sys.path.append(os.getcwd())
    os.environ["PYTHONPATH"] = os.pathsep.join(
        filter(None, [os.environ.get("PYTHONPATH"), os.getcwd()])
    )


def run(options: Namespace) -> None:
    jobs = sweep(options.overrides) if options.multirun else [options.overrides]
    if options.cfg:
        print("\n---\n".join(map(settings_text, jobs)))
        return
    every = [configure(Settings, job) for job in jobs]  # all are checked before the first runs
    if any(settings.model.target for settings in every):
        import_from_here()
    for number, (job, settings) in enumerate(zip(jobs, every, strict=True)):
        if options.multirun:
            print(f"\nStudy {number + 1} of {len(jobs)}: {' '.join(job)}", flush=True)
            if settings.out is not None:
                settings = settings.model_copy(update={"out": Path(settings.out, str(number))})
        with progress() as watch:
            result = study(options.command, settings, watch)
        show_result(result, settings.folder(options.command))
