"""What every stage of a study works with, and how its answer is remembered."""

import functools
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Concatenate, ParamSpec, TypeVar, get_type_hints

from flwr.serverapp import Grid
from pydantic import TypeAdapter

from marketplace.events import Event, Watcher
from marketplace.federation.dispatcher import Dispatcher
from marketplace.federation.roster import Roster
from marketplace.study.request import StudyRequest
from marketplace.study.store import STORE_FILE, Store

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True)
class Federation:
    """The way to a study's parties, and the store of what they have already answered."""

    dispatcher: Dispatcher
    store: Store

    def progress(self, title: str, done: int, total: int) -> None:
        self.dispatcher.watch(Event(text=title, done=done, total=total))


Stage = Callable[Concatenate[Federation, P], T]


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
    roster, patience = Roster(request.members), request.settings.runtime.patience
    with closing(Store(request.out / STORE_FILE)) as store:
        online = roster.gather(grid, request.wait or patience, watch, optional)
        nodes = {name: node for name, node in online.items() if name not in away}
        yield Federation(Dispatcher(grid, roster, nodes, patience, watch), store)


def remembered(key: str, exchanges: int = 0) -> Callable[[Stage[P, T]], Stage[P, T]]:
    """Run a stage once, and from then on give the answer that is stored under `key`."""

    def decorate(stage: Stage[P, T]) -> Stage[P, T]:
        @functools.wraps(stage)
        def run(federation: Federation, /, *args: P.args, **kwargs: P.kwargs) -> T:
            form: TypeAdapter[T] = TypeAdapter(get_type_hints(stage)["return"])
            if federation.store.get(key) is None:
                answer = stage(federation, *args, **kwargs)
                body = form.dump_python(answer, mode="json", by_alias=True)
                federation.store.put(key, body, exchanges=exchanges)
            return form.validate_python(federation.store.get(key))

        return run

    return decorate
