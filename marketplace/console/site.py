"""What the console's sites have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from starlette.responses import HTMLResponse, Response

from marketplace.errors import InputError
from marketplace.report.facts import Facts
from marketplace.runtime import overview
from marketplace.sales import sales_csv
from marketplace.study.result import Result
from marketplace.wording import counted


class Form(dict[str, list[str]]):
    """The fields of a request's address and body."""

    def text(self, name: str) -> str:
        return self.get(name, [""])[-1].strip()

    def number(self, name: str) -> int | None:
        if (text := self.text(name)) and not (text.isdecimal() and len(text) < 10):
            raise InputError(f"{name} must be a whole number")
        return int(text) if text else None


@dataclass(frozen=True)
class Page:
    template: str
    values: dict[str, Any]
    live: bool = False  # whether the browser loads it again every few seconds


@dataclass(frozen=True)
class Redirect:
    path: str = "/"
    query: dict[str, str] = field(default_factory=dict)


Handler = Callable[[Form], Page | Redirect | Response]


class Site(ABC):
    """A page changes nothing. An action is posted, and has a command that does the same."""

    def __init__(self, folder: Path, name: str, role: str) -> None:
        self.folder, self.name, self.role = folder, name, role

    @abstractmethod
    def home(self, form: Form) -> Page: ...

    @abstractmethod
    def actions(self) -> dict[str, Handler]: ...

    def pages(self) -> dict[str, Handler]:
        return {"/": self.home, "/sales.csv": self._sales}

    def _sales(self, form: Form) -> Response:
        content = sales_csv(overview.history(self.folder).sales).encode("utf-8-sig")
        return Response(content, media_type="text/csv")


def report_page(result: Result | None, folder: Path) -> Response:
    """`folder` is where the study's model would be."""
    from marketplace.report.page import render

    if result is None:
        raise InputError("this study has no result yet")
    return HTMLResponse(render(result, folder))


def confirmation(form: Form, result: Result | None) -> Page | None:
    """The page that asks before rows are bought, unless the form has answered it for these rows."""
    if result is None:
        raise InputError("this study has no quote yet")
    if result.revision != form.number("revision"):
        raise InputError("a new quote has taken the place of this one; look at it first")
    if (offer := form.number("offer")) is not None and offer >= len(result.offers()):
        raise InputError(f"offer={offer} is not in the quote")
    rows = {name: count for name, count in result.to_pay(offer).items() if count}
    if not rows or form.number("confirmed") == sum(rows.values()):
        return None
    cost, more = result.cost_of(rows), "more " * (result.status == "bought")
    money = Facts(result).money
    priced = f" for {money(cost)}" * (cost is not None)
    values = {
        "question": f"Buy {counted(sum(rows.values()), f'{more}row')}{priced}?",
        "lines": [
            [n, f"{own:,}", money(result.sellers[n].price), money(result.cost_of({n: own}))]
            for n, own in rows.items()
        ],
        "owed": sum(rows.values()),
    }
    asked = {"id": form.text("id"), "revision": result.revision, "offer": offer}
    return Page("confirm.html", values | asked)
