"""Who takes part in a study, and what becomes of it when a seller declines or stays away."""

from collections.abc import Callable
from contextlib import closing

from flwr.serverapp import Grid

from marketplace.errors import (
    InputError,
    LostError,
    MarketError,
    NotYetError,
    OtherStudyError,
    quoted,
)
from marketplace.events import Event, Watcher
from marketplace.schema import fold
from marketplace.study.federation import Federation, connect
from marketplace.study.plan import Plan
from marketplace.study.regime import regime_of
from marketplace.study.request import StudyRequest
from marketplace.study.result import Result
from marketplace.study.sale import wanted_rows
from marketplace.study.store import ACCEPTANCE, FORMAL, PLAN, QUOTE, SOLD, STORE_FILE, Store

Study = Callable[[StudyRequest, Federation], Result]


def attended(study: Study, request: StudyRequest, grid: Grid, watch: Watcher) -> Result:
    """Run the study, and each time that it loses sellers, run it again without them.

    The store keeps the earlier work until the remaining parties have agreed anew. Once a
    purchase is under way, a seller with no rows in it is `idle`. If that one stops answering, it is
    only `away`, and the quote stands. Any other is `lost`, and the study is planned again.
    """
    away, losses = set[str](), list[LostError]()
    with closing(Store(request.out / STORE_FILE)) as store:
        request = _as_begun(request, store)
        while True:
            idle = _idle(buying := _under_way(request, store), store)
            try:
                with connect(request, grid, watch, optional=idle, away=away & idle) as federation:
                    return study(request.model_copy(update={"buying": buying}), federation)
            except LostError as error:
                losses.append(error)
                idle = _idle(_under_way(request, store), store)
                away |= error.reasons.keys() & idle
                if not (lost := {n: why for n, why in error.reasons.items() if n not in idle}):
                    continue
                if error.early and request.steps_aside:
                    raise NotYetError(_reasons(lost)) from None
                if _is_final(store) or not _can_spare(request, set(lost)):
                    raise _together(losses) from None
                watch(Event(text=f"Going on without {_reasons(lost)}"))
                request = request.without(lost)
            except InputError as error:
                if losses and not isinstance(error, OtherStudyError):
                    error.args = (f"{error}. The study is without {_reasons(request.excluded)}",)
                raise


def _as_begun(request: StudyRequest, store: Store) -> StudyRequest:
    """A study keeps its parties. In a standing market, others come and go while a quote is open."""
    if (plan := store.read(PLAN, Plan)) is None:
        return request
    request = request.without(plan.excluded)
    if request.step != "accept" and request.ticket is None:
        return request
    kept = tuple(member for member in request.members if member.name in plan.parties)
    gone = [] if _is_final(store) else sorted(plan.parties.keys() - {m.name for m in kept})
    left = dict.fromkeys(gone, "it has left the market")
    return request.model_copy(update={"members": kept}).without(left)


def _under_way(request: StudyRequest, store: Store) -> dict[str, int]:
    """The rows of the purchase that is accepted, or being accepted. It needs no other seller."""
    if (plan := store.read(PLAN, Plan)) is None or plan.parties.keys() & request.excluded.keys():
        return {}
    wanted = store.has(ACCEPTANCE) or request.step == "accept"
    return (wanted_rows(store, request) if wanted else None) or {}


def _idle(buying: dict[str, int], store: Store) -> set[str]:
    """The sellers from which that purchase trains no rows, neither new nor owned ones."""
    if not buying:
        return set()
    order = store.require(PLAN, Plan).order
    owned = order.by_name(order.owned * any(buying.values()))
    return {name for name, count in buying.items() if not count + owned[name]}


def _is_final(store: Store) -> bool:
    """Whether it is too late to plan the study anew."""
    if (plan := store.read(PLAN, Plan)) is None:
        return False
    spent = regime_of(plan.protection).trains_once and store.has_begun(FORMAL)
    return spent or store.has(QUOTE if plan.command == "value" else SOLD)


def _can_spare(request: StudyRequest, lost: set[str]) -> bool:
    """Not the buyer, the last seller, or one that has a share in the buyer's own mixture."""
    sellers = {member.name for member in request.members if member.role == "seller"}
    named = {fold(name) for name, share in (request.settings.mixture or {}).items() if share}
    return lost < sellers and named.isdisjoint(map(fold, lost))


def _reasons(lost: dict[str, str]) -> str:
    return "; ".join(f"{quoted([name])}, since {why}" for name, why in lost.items())


def _together(losses: list[LostError]) -> MarketError:
    kind = InputError if isinstance(losses[-1], InputError) else MarketError
    return kind("; ".join(dict.fromkeys(map(str, losses))))
