"""The acceptance of an offer or of a top-up, and the signed records of its sale."""

import secrets
from collections.abc import Sequence
from pathlib import Path

from pydantic import Field

from marketplace.errors import InputError
from marketplace.federation.messages import Payload, Sign, Signed
from marketplace.federation.replies import read_body, refuse
from marketplace.records import Frozen, Role, now
from marketplace.sales import Sale, payment_for, record_sales
from marketplace.signatures import is_signed
from marketplace.study.federation import Federation
from marketplace.study.plan import Plan
from marketplace.study.quote import Quote
from marketplace.study.request import Instruction
from marketplace.study.result import Result
from marketplace.study.store import ACCEPTANCE, DELIVERY, QUOTE, SOLD, Store

Rows = dict[str, int]  # by seller


class Acceptance(Frozen):
    """Which purchase the buyer has accepted. Once delivered, a top-up may take its place."""

    sale: str
    quote: Quote  # with the totals
    earlier: list[Rows] = Field(default_factory=list)  # the totals before each top-up

    @classmethod
    def of(cls, quote: Quote, after: "Acceptance | None" = None) -> "Acceptance":
        earlier = [*after.earlier, after.rows] if after else []
        return cls(sale=secrets.token_hex(8), quote=quote, earlier=earlier)

    @property
    def rows(self) -> Rows:
        return self.quote.result.rows or {}

    @property
    def top_ups(self) -> int:
        return len(self.earlier)

    def added(self, top_up: int) -> Rows:
        """The rows that came with that top-up, or with 0 those of the first purchase."""
        before, after = [{}, *self.earlier, self.rows][top_up : top_up + 2]
        return {name: rows - before.get(name, 0) for name, rows in after.items()}

    def key(self, step: str, top_up: int | None = None) -> str:
        """That of a step of this purchase in the store."""
        number = self.top_ups if top_up is None else top_up
        return f"top-up {number}/{step}" if number else step


def offered_rows(quoted: Result, asked: Instruction) -> Rows | None:
    """The rows of the offer that is asked for, or else of the quote's own purchase."""
    if asked.offer is None:
        return quoted.rows
    if asked.offer >= len(offers := quoted.offers()):
        known = f"choose from 0 to {len(offers) - 1}" if offers else "it has only its own purchase"
        raise InputError(f"offer={asked.offer} is not in the quote; {known}")
    return offers[asked.offer].rows


def wanted_rows(store: Store, asked: Instruction) -> Rows | None:
    """The totals that the buyer has accepted, or is accepting, if the quote has a purchase."""
    if (accepted := store.read(ACCEPTANCE, Acceptance)) is None:
        quote = store.read(QUOTE, Quote)
        return offered_rows(quote.result, asked) if quote else None
    result = accepted.quote.result
    if asked.offer is None or asked.offer == result.offer:
        return accepted.rows
    return result.topped_up(offered_rows(result, asked) or {})


def check_may_go_on(store: Store, asked: Instruction) -> None:
    """An accepted quote goes on to its own purchase, and only on a command that buys."""
    if (accepted := store.read(ACCEPTANCE, Acceptance)) is None:
        return
    result = accepted.quote.result
    if asked.step == "quote" and not store.has(accepted.key(SOLD)):
        raise InputError(
            "this quote was already accepted, and that purchase is not made yet; to finish it, "
            "repeat the command that began it"
        )
    if asked.offer in (None, result.offer) or offered_rows(result, asked) == accepted.rows:
        return
    which = "its own purchase" if result.offer is None else f"offer={result.offer}"
    if wanted_rows(store, asked) == accepted.rows:
        raise InputError(
            f"this quote was already accepted, with {which}, which holds all rows of "
            f"offer={asked.offer}; a top-up needs a larger offer"
        )
    if not store.has(accepted.key(DELIVERY)):
        raise InputError(
            f"this quote was already accepted, with {which}; finish that with `fedmarket accept` "
            "before you top it up"
        )


def is_wanted(plan: Plan, quoted: Quote, asked: Instruction) -> bool:
    """Whether the study goes on from its quote. `Judge.decide` has chosen the quote's rows.

    The quote holds                 `run` and `train`     `accept`
    no purchase (rows is None)      stop                  stop, unless an offer is named
    no rows (the own model)         go on                 go on
    rows, and the order is sized    go on                 go on
    rows, otherwise                 go on only on `buy`   go on

    A quote that took the place of the one that the buyer knows needs a new decision.
    """
    if asked.step == "quote" or asked.revision != plan.revision:
        return False
    if (rows := offered_rows(quoted.result, asked)) is None:
        return False
    ordered = asked.step == "accept" or plan.order.sized
    return ordered or quoted.result.verdict == "buy" or not any(rows.values())


def sell(
    plan: Plan, federation: Federation, accepted: Acceptance, books: Sequence[Path]
) -> list[Sale]:
    """A top-up is a sale of its own, of the added rows."""
    store, key = federation.store, accepted.key(SOLD)
    if not store.has(key):
        sales = _sales(plan, accepted)
        store.put(key, _signed(plan, federation, sales), exchanges=int(bool(sales)))
    sales = store.require(key, list[Sale])
    for folder in books:
        record_sales(folder, sales)
    return sales


def _sales(plan: Plan, accepted: Acceptance) -> list[Sale]:
    time, sellers = now(), accepted.quote.result.sellers
    return [
        Sale(
            sale=accepted.sale,
            time=time,
            study=plan.agreement.terms.study,
            buyer=plan.buyer,
            seller=name,
            rows=rows,
            price=sellers[name].price,
            payment=payment_for(rows, sellers[name].price),
        )
        for name, rows in accepted.added(accepted.top_ups).items()
        if rows
    ]


def _signed(plan: Plan, federation: Federation, sales: list[Sale]) -> list[Sale]:
    if not sales:
        return []
    terms, dispatcher = plan.agreement.terms, federation.dispatcher
    parts = {plan.buyer: sales} | {sale.seller: [sale] for sale in sales}
    replies = dispatcher.ask({n: Payload.of(Sign(terms=terms, sales=s)) for n, s in parts.items()})
    found = {name: read_body(name, reply, Signed).signatures for name, reply in replies.items()}

    def signature(sale: Sale, role: Role) -> str | None:
        name = sale.party(role)
        own, key = found[name].get(sale.seller), dispatcher.roster.members[name].key
        if own is not None and not is_signed(key, own, sale.message):
            raise refuse(name, "its signature of the sale is not by its key in the roster")
        return own

    return [
        sale.model_copy(
            update={
                "buyer_signature": signature(sale, "buyer"),
                "seller_signature": signature(sale, "seller"),
            }
        )
        for sale in sales
    ]
