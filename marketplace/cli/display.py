"""Tables, and the closing words of a study. Names are printed as text, never as markup."""

import shlex
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table

from marketplace.card import CARD_PAGE
from marketplace.records import Frozen
from marketplace.report.words import Words, strategy_title
from marketplace.study.result import Result
from marketplace.wording import escaped, filled_columns, moment, number, printable

if TYPE_CHECKING:
    from marketplace.runtime.overview import Entry

_LISTED = 20  # sellers in the closing table


def console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def say(*lines: str) -> None:
    for line in lines:
        print(printable(line))


def show_json(record: Frozen) -> None:
    print(*map(escaped, record.model_dump_json(indent=2).split("\n")), sep="\n")


def show_table(rows: list[dict[str, str]], words: Collection[str] = ()) -> None:
    """Columns that are empty throughout are left out. The first and `words` are set flush left."""
    rows = filled_columns(rows)
    names = list(rows[0]) if rows else []
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for name in names:
        left = name == names[0] or name in words
        table.add_column(name, justify="left" if left else "right", overflow="fold")
    for row in rows:
        table.add_row(*(printable(row[name]) for name in names))
    screen = console()
    if not screen.is_terminal:
        screen.width = 200
    screen.print(table)


def show_studies(entries: "list[Entry]") -> None:
    rows = [{k: v or "" for k, v in own} | {"time": moment(own.time)} for own in entries]
    if rows:
        show_table(rows, rows[0])


def show_result(result: Result, out: Path) -> None:
    words, table = Words(result), []
    ranked, rows = words.ranked_sellers(), None if words.keeps_own else result.rows
    for name in sorted(ranked[:_LISTED]):
        seller = result.sellers[name]
        statement = seller.statement if rows else None
        table.append(
            {
                "seller": name,
                "distance": number(seller.distance),
                "gradient": f"{seller.gradient:+.3g}",
                "share": f"{result.mixture[name]:.1%}"
                if result.mixture and not words.keeps_own
                else "",
                "rows": f"{rows[name]:,}" if rows else "",
                "payment": words.money(statement.payment) if statement else "",
                "contribution": words.gain(statement.contribution, statement.contribution_error)
                if statement
                else "",
            }
        )
    show_table(table)
    if len(ranked) > _LISTED:
        print(f"The report lists {len(ranked) - _LISTED} more sellers.")
    lines = [words.verdict(), words.headline(), words.grounds(), *words.details()]
    lines += [f"{name} took no part: {reason}" for name, reason in words.excluded().items()]
    lines += [f"Note: {warning}" for warning in result.warnings]
    say(*filter(None, lines))
    if (offers := words.offers()) and (result.status == "quoted" or result.offer is not None):
        show_table(offers, ["rows"])
    if result.status == "quoted" and (offers or result.rows is not None):
        print(_how_to_accept(words, out, bool(offers)))
    elif offers:
        print(f"To top up to an offer in the report: `fedmarket accept {_typed(out)} offer=K`.")
    elsewhere = any(note.code == "model_at_buyer" for note in result.notes)
    if result.status == "bought" and not elsewhere and any(out.glob("*.safetensors")):
        print(f"To use the model: `fedmarket predict {_typed(out)} FILE`.")
        if (out / CARD_PAGE).exists():
            print(f"Model card: {out / CARD_PAGE}")
    counts = [strategy_title(result.strategy or ""), result.trials and f"{result.trials} trials"]
    summary = ", ".join(map(str, filter(None, [*counts, f"{result.exchanges} exchanges"])))
    print(f"{summary}. Report: {out / 'report.html'}")


def _typed(folder: Path) -> str:
    return escaped(shlex.quote(str(folder)))


def _how_to_accept(words: Words, out: Path, has_offers: bool) -> str:
    command = f"fedmarket accept {_typed(out)}"
    if words.to_buy:
        other = " Add offer=K for one of those above." * has_offers
        return f"To buy it: `{command}`.{other}"
    ways = [f"To take your own model and close the quote: `{command}`."] * words.keeps_own
    ways += [f"To buy an offer even so: `{command} offer=K`."] * has_offers
    return " ".join(ways)
