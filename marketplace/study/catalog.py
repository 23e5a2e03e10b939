"""What each seller offers, before anything is released."""

from flwr.serverapp import Grid

from marketplace.errors import LostError
from marketplace.events import Watcher
from marketplace.federation.messages import Browse, Listing, Payload
from marketplace.federation.replies import read_body
from marketplace.files import write_whole
from marketplace.study.federation import connect
from marketplace.study.planning.order import listed_price
from marketplace.study.request import StudyRequest
from marketplace.study.result import CATALOG_FILE, Catalog

_WAIT = 20.0  # seconds for a seller that says that its worker is not ready


def browse(request: StudyRequest, grid: Grid, watch: Watcher) -> None:
    """Write catalog.json. Nobody is needed for it, not even the buyer."""
    with connect(request, grid, watch, [member.name for member in request.members]) as federation:
        dispatcher, replies = federation.dispatcher, dict[str, Payload]()
        asked, sellers = (
            Payload.of(Browse(buyer=dispatcher.roster.buyer)),
            dispatcher.roster.sellers,
        )
        absent = {name: "it is not online" for name in sellers if name not in dispatcher.nodes}
        while len(absent) < len(sellers) and not replies:
            try:
                replies = dispatcher.ask({n: asked for n in sellers if n not in absent}, _WAIT)
            except LostError as error:
                absent |= error.reasons
    listings = {name: read_body(name, reply, Listing) for name, reply in replies.items()}
    for name, own in listings.items():
        if own.price is None:
            listings[name] = own.model_copy(update={"price": listed_price(request.settings, name)})
    catalog = Catalog(sellers=listings, excluded=request.excluded | absent)
    write_whole(request.out / CATALOG_FILE, catalog.model_dump_json(indent=2) + "\n")
