"""One study from its settings to its report, for the command line and the API alike."""

from marketplace.config.settings import Command, Settings
from marketplace.events import Watcher, ignore
from marketplace.study.result import Result


def study(command: Command, settings: Settings, watch: Watcher = ignore) -> Result:
    from marketplace.data.simulated import market_folder
    from marketplace.report.page import write_report
    from marketplace.runtime.launch import launch

    out = settings.folder(command)
    with market_folder(settings) as market:
        result = launch(command, settings, market, out, watch)
    write_report(out)
    return result
