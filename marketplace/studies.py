"""One study from its settings to its report, for the command line and the API alike."""

from marketplace.protocol.events import Watcher, ignore
from marketplace.protocol.result import Result
from marketplace.protocol.settings import Command, Settings


def study(command: Command, settings: Settings, watch: Watcher = ignore) -> Result:
    from marketplace.lab.markets import market_folder
    from marketplace.report.page import write_report
    from marketplace.runtime.launch import launch

    out = settings.folder(command)
    with market_folder(settings) as market:
        result = launch(command, settings, market, out, watch)
    write_report(out)
    return result
