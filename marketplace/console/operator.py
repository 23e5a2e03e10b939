"""The operator sees who is online, what runs and what waits."""

from marketplace.console.site import Form, Handler, Page, Redirect, Site
from marketplace.runtime import overview
from marketplace.runtime.kits import Kit
from marketplace.runtime.queue.jobs import Queue


class OperatorSite(Site):
    def __init__(self, kit: Kit, link: str | None) -> None:
        super().__init__(kit.folder, kit.identity().address, "platform")
        self._kit, self._link = kit, link

    def actions(self) -> dict[str, Handler]:
        return {"/cancel": self._cancel}

    def home(self, form: Form) -> Page:
        status, past = overview.status(self._kit, self._link), overview.history(self.folder)
        values = {"status": status, "past": past, "members": self._kit.roster().members}
        return Page("operator.html", values, live=True)

    def _cancel(self, form: Form) -> Redirect:
        Queue(self._kit.state).cancel(form.text("id"))
        return Redirect()
