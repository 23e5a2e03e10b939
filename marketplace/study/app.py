"""The ServerApp on a real SuperLink.

Flower sends a run's config to every node, and settings are not the parties' business. So the
command that starts this app leaves its request in a folder, and reads the news from there.
"""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, nullcontext
from pathlib import Path

from filelock import FileLock
from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from marketplace.errors import MarketError, StorageError, storage_error
from marketplace.events import Event, Mailbox, Watcher
from marketplace.federation.roster import Roster
from marketplace.federation.stream.grid import StreamGrid
from marketplace.federation.stream.platform import GatewayAccess
from marketplace.study.pipeline import conduct
from marketplace.study.request import StudyRequest


def _chosen_grid(
    grid: Grid, request: StudyRequest, mailbox: Mailbox
) -> AbstractContextManager[Grid]:
    if request.settings.runtime.exchange == "messages":
        return nullcontext(grid)
    access = GatewayAccess.model_validate_json(mailbox.gateway.read_bytes())
    return closing(StreamGrid(grid, access, Roster(request.members), mailbox.post))


def server_app(work: Callable[[StudyRequest, Grid, Watcher], object]) -> ServerApp:
    def main(grid: Grid, context: Context) -> None:
        mailbox = Mailbox(Path(os.environ[Mailbox.VARIABLE]))
        with FileLock(mailbox.alive):
            mailbox.post(Event(text="Platform started", done=1, total=1))
            request = StudyRequest.model_validate_json(mailbox.request.read_bytes())
            try:
                with _chosen_grid(grid, request, mailbox) as chosen:
                    work(request, chosen, mailbox.post)
            except MarketError as error:
                mailbox.finish(error.status, str(error))
            except OSError as error:
                mailbox.finish(StorageError.status, str(storage_error(error)))
            else:
                mailbox.finish(0, "")

    app = ServerApp()
    app.main()(main)
    return app


app = server_app(conduct)
