"""A seller answers requests, and sees what it sent, its privacy budget and its earnings."""

from starlette.responses import HTMLResponse, Response

from marketplace.console.site import Form, Handler, Page, Redirect, Site
from marketplace.party.consent import answer_request, requests
from marketplace.party.ledger import by_study
from marketplace.party.officer import privacy_page
from marketplace.report import tables
from marketplace.runtime import overview
from marketplace.runtime.kits import Kit
from marketplace.sales import read_sales
from marketplace.wording import listed


class SellerSite(Site):
    def __init__(self, kit: Kit) -> None:
        super().__init__(kit.folder, kit.identity().name, "seller")
        self._kit = kit

    def pages(self) -> dict[str, Handler]:
        return super().pages() | {"/privacy": self._privacy}

    def actions(self) -> dict[str, Handler]:
        return {"/answer": self._answer}

    def home(self, form: Form) -> Page:
        state = self._kit.state
        sent, epsilon, delta = overview.ledger_of(state)
        buyers = {asked.study: asked.purpose.buyer for asked in requests(state)}
        left = [
            {
                "last sent": tables.moment(entries[-1]["time"]),
                "study": study or "none",
                "buyer": buyers.get(study, ""),
                "what": listed(list(dict.fromkeys(entry["kind"] for entry in entries))),
                "messages": f"{len(entries):,}",
                "bytes": f"{sum(entry['size'] for entry in entries):,}",
            }
            for study, entries in by_study(sent).items()
        ]
        values = {"status": overview.status(self._kit), "policy": self._kit.policy(), "left": left}
        spent = {"epsilon": epsilon, "delta": delta, "sales": read_sales(state)}
        return Page("seller.html", values | spent)

    def _privacy(self, form: Form) -> Response:
        return HTMLResponse(privacy_page(self._kit.state, self.name, self._kit.policy()))

    def _answer(self, form: Form) -> Redirect:
        approves = form.text("answer") == "approve"
        answer_request(self._kit.state, form.text("id"), "approved" if approves else "declined")
        return Redirect()
