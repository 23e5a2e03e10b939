"""A folder of studies on this machine: their results, and accepting their quotes."""

import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from starlette.responses import Response

from marketplace.console.site import Form, Handler, Page, Redirect, Site, confirmation, report_page
from marketplace.errors import InputError
from marketplace.report.words import Words
from marketplace.runtime import overview
from marketplace.study.result import load_result


class FolderSite(Site):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder, folder.absolute().name, "studies")
        self._accepting: dict[Path, Future[str]] = {}  # each gives its error, or ""
        self._thread = ThreadPoolExecutor(1)

    def pages(self) -> dict[str, Handler]:
        return super().pages() | {"/study": self._study, "/report": self._report}

    def actions(self) -> dict[str, Handler]:
        return {"/accept": self._accept}

    def home(self, form: Form) -> Page:
        return Page("folder.html", {"past": overview.history(self.folder)})

    def _find(self, form: Form) -> Path:
        if (study := self.folder / form.text("id")) not in overview.study_folders(self.folder):
            raise InputError(f"{self.folder} has no such study")
        return study

    def _study(self, form: Form) -> Page:
        command = self._accepting.get(study := self._find(form))
        busy, result = bool(command and not command.done()), load_result(study)
        values = {"id": form.text("id"), "view": None, "result": result, "words": Words(result)}
        faults = {"fault": command.result() if command and not busy else "", "busy": busy}
        return Page("study.html", values | faults | {"model": study}, live=busy)

    def _report(self, form: Form) -> Response:
        return report_page(load_result(study := self._find(form)), study)

    def _accept(self, form: Form) -> Page | Redirect:
        study, offer = self._find(form), form.number("offer")
        if question := confirmation(form, load_result(study)):
            return question
        self._accepting[study] = self._thread.submit(_accept, study, offer)
        return Redirect("/study", {"id": form.text("id")})


def _accept(study: Path, offer: int | None) -> str:
    command = [sys.executable, "-P", "-m", "marketplace.cli", "accept", str(study.absolute())]
    command += [] if offer is None else [f"offer={offer}"]
    done = subprocess.run(command, capture_output=True, text=True)
    return done.stderr.rpartition("error: ")[2] if done.returncode else ""
