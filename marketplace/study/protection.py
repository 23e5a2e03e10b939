"""What a study promises of privacy, from the buyer's settings and the sellers' terms."""

import math

from marketplace.config.settings import Guarantee, Protection
from marketplace.dictionary import Dictionary
from marketplace.federation.messages import Browse, Define, Defined, Listing, Payload
from marketplace.federation.replies import read_body
from marketplace.study.federation import Federation
from marketplace.study.regime import regime_of
from marketplace.study.request import StudyRequest
from marketplace.study.store import OWNED, PROTECTION, Store

_LARGEST, _SMALLEST = 100, 0.001  # epsilons, as in `Guarantee`


def ask_terms(
    request: StudyRequest, federation: Federation
) -> tuple[dict[str, Listing], Dictionary | None]:
    """What each seller offers, and what the buyer wants."""
    dispatcher, buyer = federation.dispatcher, federation.dispatcher.roster.buyer
    present = [name for name in dispatcher.roster.sellers if name in dispatcher.nodes]
    asked = dict.fromkeys(present, Payload.of(Browse(buyer=buyer)))
    asked[buyer] = Payload.of(Define(release=request.settings.release, model=request.model))
    replies = dispatcher.ask(asked, request.wait or math.inf)
    listings = {name: read_body(name, replies[name], Listing) for name in present}
    return listings, read_body(buyer, replies[buyer], Defined).dictionary


def agree_protection(request: StudyRequest, store: Store, offers: dict[str, Listing]) -> Protection:
    """A study is exact only if the buyer asks for that, or if no seller hides anything.

    Without an epsilon from the buyer, it has the largest that all allow. A seller that allows none
    declines when it is greeted. A study keeps its epsilon, which sellers may have been charged at.
    """
    settings, listings = request.settings, list(offers.values())
    owned = {name: own.owned for name, own in offers.items()}
    store.put(OWNED, (store.get(OWNED) or {}) | owned)  # A seller that is sold out will decline.

    wish, guarded = settings.protection, any(own.exact != "unasked" for own in listings)
    guarantee = wish.guarantee
    if guarantee is None and guarded and not settings.privacy.exact:
        offered = [own.epsilon for own in listings if own.epsilon and own.epsilon >= _SMALLEST]
        largest = Guarantee(epsilon=min([*offered, _LARGEST]), delta=settings.privacy.delta)
        guarantee = store.read(PROTECTION, Guarantee) or largest
        store.put(PROTECTION, guarantee)
    wish = wish.model_copy(update={"guarantee": guarantee})

    if settings.privacy.secure_sum is not None or request.command == "value":
        return wish
    possible = len(listings) > 1 and not regime_of(wish).needs_single_updates(settings)
    insisted = possible and any(own.secure_sum for own in listings)
    wanted = insisted or (possible and (guarded or guarantee is not None))
    return wish.model_copy(update={"secure_sum": wanted, "only_sums": insisted})
