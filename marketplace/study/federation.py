"""What every stage of a study works with, and how its answer is remembered."""

import functools
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Concatenate, ParamSpec, TypeVar, get_type_hints

from flwr.serverapp import Grid

from marketplace.events import Event, Watcher
from marketplace.federation.dispatcher import Dispatcher
from marketplace.federation.messages import Arrays, Payload
from marketplace.federation.roster import Roster
from marketplace.records import Frozen
from marketplace.study.plan import Plan
from marketplace.study.request import StudyRequest
from marketplace.study.store import STORE_FILE, Store

P = ParamSpec("P")
T = TypeVar("T")
_UNSAVED_SECONDS = 1.0  # Within one machine a repeated round costs nobody else anything.


@dataclass(frozen=True)
class Federation:
    """The way to a study's parties, and the store of what they have already answered."""

    dispatcher: Dispatcher
    store: Store
    message_bytes: float  # A larger wave travels in batches.
    unsaved_seconds: float = 0.0  # of a training's rounds, which are not worth a checkpoint

    def ask_buyer(self, request: Frozen, arrays: Arrays) -> Payload:
        buyer = self.dispatcher.roster.buyer
        return self.dispatcher.ask({buyer: Payload.of(request, **arrays)})[buyer]

    def progress(self, title: str, done: int, total: int) -> None:
        self.dispatcher.watch(Event(text=title, done=done, total=total))

    @contextmanager
    def step(self, title: str) -> Iterator[None]:
        """Report the progress of work that has no parts."""
        self.progress(title, 0, 1)
        yield
        self.progress(title, 1, 1)


Stage = Callable[Concatenate[Plan, Federation, P], T]


@contextmanager
def connect(
    request: StudyRequest,
    grid: Grid,
    watch: Watcher,
    optional: Collection[str] = (),
    away: Collection[str] = (),
) -> Iterator[Federation]:
    """Open the study's store, and wait until all are online but for some `optional` parties.

    Those that are `away` will not be asked, even if they seem to be online.
    """
    roster, runtime = Roster(request.members), request.settings.runtime
    with closing(Store(request.out / STORE_FILE)) as store:
        online = roster.gather(grid, request.wait or runtime.patience, watch, optional)
        nodes = {name: node for name, node in online.items() if name not in away}
        dispatcher = Dispatcher(grid, roster, nodes, runtime.patience, watch)
        unsaved = _UNSAVED_SECONDS * (runtime.name == "embedded")
        yield Federation(dispatcher, store, runtime.message_mb * 2**20, unsaved)


def remembered(key: str, exchanges: int = 0) -> Callable[[Stage[P, T]], Stage[P, T]]:
    """Run a stage once, and from then on give the answer that is stored under `key`.

    The arguments of a later call are ignored.
    """

    def decorate(stage: Stage[P, T]) -> Stage[P, T]:
        @functools.wraps(stage)
        def run(plan: Plan, federation: Federation, /, *args: P.args, **kwargs: P.kwargs) -> T:
            if not federation.store.has(key):
                answer = stage(plan, federation, *args, **kwargs)
                federation.store.put(key, answer, exchanges=exchanges)
            return federation.store.require(key, get_type_hints(stage)["return"])

        return run

    return decorate
