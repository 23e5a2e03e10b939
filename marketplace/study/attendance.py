"""Who takes part in a study, and what becomes of it when a seller declines or stays away."""

from collections.abc import Callable
from contextlib import closing

from flwr.serverapp import Grid

from marketplace.errors import InputError, LostError, MarketError, NotYetError, quoted
from marketplace.events import Event, Watcher
from marketplace.schema import fold
from marketplace.study.acceptance import wanted_rows
from marketplace.study.request import StudyRequest
from marketplace.study.result import Result
from marketplace.study.stage import Federation, connect
from marketplace.study.store import ACCEPTANCE, INTAKE, NOISY_ROUNDS, QUOTE, STORE_FILE, Store

Study = Callable[[Federation, StudyRequest], Result]


def attended(study: Study, request: StudyRequest, grid: Grid, watch: Watcher) -> Result:
    """Run the study, and each time that it loses sellers, run it again without them.

    The store keeps the earlier work until the remaining parties have agreed anew.
    """
    away, losses = set[str](), list[LostError]()
    with closing(Store(request.out / STORE_FILE)) as store:
        request = _as_begun(request, store)
        while True:
            try:
                buying = {"buying": _under_way(request, store)}
                with connect(request, grid, watch, _idle(request, store), away) as federation:
                    return study(federation, request.model_copy(update=buying))
            except LostError as error:
                losses.append(error)
                away |= error.reasons.keys() & _idle(request, store)
                if not (lost := {n: why for n, why in error.reasons.items() if n not in away}):
                    continue
                if error.early and request.steps_aside:
                    raise NotYetError(_reasons(lost)) from None
                if _is_final(request, store) or not _can_spare(request, set(lost)):
                    raise _together(losses) from None
                watch(Event(text=f"Going on without {_reasons(lost)}"))
                request = request.without(lost)
            except InputError as error:
                if losses and not error.args[0].endswith("out="):
                    error.args = (f"{error}. The study is without {_reasons(request.excluded)}",)
                raise


def _as_begun(request: StudyRequest, store: Store) -> StudyRequest:
    """A study keeps its parties. In a standing market, others come and go while a quote is open."""
    if (stored := store.get(INTAKE)) is None:
        return request
    request = request.without(stored.get("excluded", {}))
    if request.step != "accept" and request.ticket is None:
        return request
    kept = tuple(member for member in request.members if member.name in stored["data"])
    gone = stored["data"].keys() - {member.name for member in kept}
    left = (
        {} if _is_final(request, store) else dict.fromkeys(sorted(gone), "it has left the market")
    )
    return request.model_copy(update={"members": kept}).without(left)


def _idle(request: StudyRequest, store: Store) -> set[str]:
    """The sellers that have no part in the purchase that is under way, which needs none of them."""
    return {name for name, count in _under_way(request, store).items() if not count}


def _under_way(request: StudyRequest, store: Store) -> dict[str, int]:
    """The rows of the purchase that was accepted, or is being accepted."""
    stored, accepted = store.get(INTAKE) or {}, store.get(ACCEPTANCE)
    if "headers" not in stored or stored["data"].keys() & request.excluded.keys():
        return {}
    rows = accepted and accepted["quote"]["result"]["rows"]
    if not accepted and request.step == "accept" and (quote := store.get(QUOTE)):
        rows = wanted_rows(Result.model_validate(quote["result"]), request)
    return rows or {}


def _is_final(request: StudyRequest, store: Store) -> bool:
    """A training under `privacy.epsilon` has used up what another purchase would need."""
    valued = request.command == "value" and store.get(QUOTE) is not None
    return valued or store.is_sold() or store.get(NOISY_ROUNDS) is not None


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
