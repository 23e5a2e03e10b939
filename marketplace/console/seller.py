"""A seller answers requests, and sees what it sent, its privacy budget and its earnings."""

from starlette.responses import HTMLResponse, Response

from marketplace.console.site import Form, Handler, Page, Redirect, Site
from marketplace.party import CHECK_FILE, study_folder
from marketplace.party.consent import answer_request
from marketplace.party.matches import confirm_rules, withdraw_rules
from marketplace.party.officer import exposure, privacy_page
from marketplace.party.reading import confirm_reading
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
        return {
            "/answer": self._answer,
            "/confirm": self._confirm,
            "/rules": self._rules,
            "/withdraw": self._withdraw,
        }

    def home(self, form: Form) -> Page:
        state, policy = self._kit.state, self._kit.policy()
        found = exposure(state)
        left = [
            {
                "last sent": tables.moment(study["time"]),
                "study": study["id"],
                "buyer": study["buyer"],
                "what": listed(list(study["kinds"])),
                "protection": study["guarantee"],
                "messages": f"{study['kinds'].total():,}",
                "bytes": f"{study['bytes']:,}",
            }
            for study in found.studies
        ]
        checks = (study_folder(state, study["id"]) / CHECK_FILE for study in found.studies[:1])
        findings = [
            line for path in checks if path.exists() for line in path.read_text().splitlines()
        ]
        values = {"status": overview.status(self._kit), "policy": policy, "left": left}
        own = {"exposure": found, "findings": findings, "sales": read_sales(state)}
        return Page("seller.html", values | own)

    def _confirm(self, form: Form) -> Redirect:
        confirm_reading(self._kit.state)
        return Redirect()

    def _rules(self, form: Form) -> Redirect:
        numbers = [Form(rule=[own]).number("rule") or 0 for own in form.get("rule", [])]
        confirm_rules(self._kit.state, form.text("id"), numbers)
        return Redirect()

    def _withdraw(self, form: Form) -> Redirect:
        withdraw_rules(self._kit.state, form.text("id"))
        return Redirect()

    def _privacy(self, form: Form) -> Response:
        return HTMLResponse(privacy_page(self._kit.state, self.name, self._kit.policy()))

    def _answer(self, form: Form) -> Redirect:
        approves = form.text("answer") == "approve"
        answer_request(self._kit.state, form.text("id"), "approved" if approves else "declined")
        return Redirect()
