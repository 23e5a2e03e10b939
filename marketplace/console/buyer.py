"""A buyer browses the catalog, asks for a quote, follows it, and accepts an offer."""

from typing import get_args

from starlette.responses import Response

from marketplace.config.compose import choices, configure
from marketplace.console.site import Form, Handler, Page, Redirect, Site, confirmation, report_page
from marketplace.errors import InputError, MarketError
from marketplace.learning.metrics import metric_names
from marketplace.party import study_folder
from marketplace.records import Task
from marketplace.report.words import Words
from marketplace.runtime import overview
from marketplace.runtime.kits import Kit
from marketplace.runtime.launch import check_choices
from marketplace.runtime.queue.client import Client, new_ticket
from marketplace.runtime.queue.jobs import View
from marketplace.study.request import Instruction

_QUESTIONS = {
    "worth": "Buy what pays, if 0.01 of the score is worth",
    "spend": "Spend at most",
    "budget": "Buy this many rows",
    "target": "Reach this score",
}
_FIELDS = {"trials": "trials"} | {n: f"privacy.{n}" for n in ("epsilon", "exact", "secure_sum")}


class BuyerSite(Site):
    def __init__(self, kit: Kit) -> None:
        super().__init__(kit.folder, kit.identity().name, "buyer")
        self._kit, self._client = kit, Client(kit)
        self._choices = {
            "metric": ["", *(name for task in get_args(Task) for name in metric_names(task))],
            "model": ["", *(name for name in choices("model") if name not in ("auto", "custom"))],
            "release": ["", *choices("release")],
        }

    def pages(self) -> dict[str, Handler]:
        return super().pages() | {"/study": self._study, "/report": self._report}

    def actions(self) -> dict[str, Handler]:
        return {
            "/browse": self._browse,
            "/quote": self._quote,
            "/accept": self._accept,
            "/cancel": self._cancel,
        }

    def home(self, form: Form) -> Page:
        past, listing = overview.history(self.folder), self._listing()
        values = {"past": past, "listing": listing, "ticket": new_ticket()}
        shown = {"questions": _QUESTIONS, "choices": self._choices}
        return Page("buyer.html", values | shown, live=bool(listing and listing.job.open))

    def _listing(self) -> View | None:
        """The latest request for the catalog."""
        try:
            jobs = [job for job in self._client.market().studies if job.task.step == "browse"]
            return self._client.view(max(jobs, key=lambda job: job.time).id) if jobs else None
        except MarketError:  # The page says so already.
            return None

    def _browse(self, form: Form) -> Redirect:
        if not ((last := self._listing()) and last.job.open):
            task = Instruction(command="value", step="browse")
            self._client.ask(new_ticket(), task, configure(["runtime=remote"]))
        return Redirect()

    def _quote(self, form: Form) -> Redirect:
        """The form brings its own ticket, so a second click asks for the same study."""
        chosen = {name: form.text(name) for name in self._choices if form.text(name)}
        if form.text("question") not in _QUESTIONS or any(
            value not in self._choices[name] for name, value in chosen.items()
        ):
            raise InputError("the form has a choice that the page does not offer")
        values: dict[str, object] = {
            key: form.text(name)
            for name, key in {"amount": form.text("question"), **_FIELDS}.items()
            if form.text(name)
        }
        if "exclude" in form:
            values["exclude"] = form["exclude"]
        settings = configure(["runtime=remote", *map("=".join, chosen.items())], values)
        check_choices(settings)
        self._client.ask(form.text("id"), Instruction(command="run", step="quote"), settings)
        return Redirect("/study", {"id": form.text("id")})

    def _study(self, form: Form) -> Page:
        view = self._client.view(id := form.text("id"))
        job, result = view.job, view.result
        values = {"id": id, "view": view, "result": result, "words": result and Words(result)}
        faults = {"fault": job.message if job.status else "", "busy": job.open}
        place = {"model": study_folder(self._kit.state, id)}
        return Page("study.html", values | faults | place, live=job.open)

    def _report(self, form: Form) -> Response:
        view = self._client.view(form.text("id"))
        return report_page(view.result, study_folder(self._kit.state, view.job.id))

    def _accept(self, form: Form) -> Page | Redirect:
        view = self._client.view(form.text("id"))
        if view.job.open:  # A second click changes nothing.
            return Redirect("/study", {"id": form.text("id")})
        if question := confirmation(form, view.result):
            return question
        assert view.result is not None
        offer, revision = form.number("offer"), view.result.revision
        task = Instruction(command="run", step="accept", offer=offer, revision=revision)
        self._client.ask(form.text("id"), task, None)
        return Redirect("/study", {"id": form.text("id")})

    def _cancel(self, form: Form) -> Redirect:
        self._client.cancel(form.text("id"))
        return Redirect("/study", {"id": form.text("id")})
