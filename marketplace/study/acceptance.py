"""Which purchase the buyer has accepted. It is stored once, so nothing is bought twice."""

import secrets

from marketplace.errors import InputError
from marketplace.records import Frozen
from marketplace.study.quote import Quote
from marketplace.study.request import Task
from marketplace.study.result import Result


class Acceptance(Frozen):
    sale: str
    quote: Quote

    @classmethod
    def of(cls, quote: Quote) -> "Acceptance":
        return cls(sale=secrets.token_hex(8), quote=quote)


def wanted_rows(quoted: Result, task: Task) -> dict[str, int] | None:
    """The rows of the offer that the task names, or else of the quote's own purchase."""
    if task.offer is None:
        return quoted.rows
    if task.offer >= len(offers := quoted.offers()):
        known = f"choose from 0 to {len(offers) - 1}" if offers else "it has only its own purchase"
        raise InputError(f"offer={task.offer} is not in the quote; {known}")
    return offers[task.offer].rows


def check_same_purchase(accepted: Result, task: Task) -> None:
    if wanted_rows(accepted, task) != accepted.rows:
        which = "its own purchase" if accepted.offer is None else f"offer={accepted.offer}"
        raise InputError(
            f"this quote was already accepted, with {which}; a further purchase needs a new quote"
        )
