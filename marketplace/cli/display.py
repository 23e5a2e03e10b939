"""Tables, and the closing words of a study. Names are printed as text, never as markup."""

from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

from marketplace.report.words import Words, strategy_title
from marketplace.study.result import Result
from marketplace.wording import money, number, printable

_LISTED = 20  # sellers in the closing table


def console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def show_table(rows: list[dict[str, str]]) -> None:
    """Columns that are empty throughout are left out."""
    names = [name for name in rows[0] if any(row.get(name) for row in rows)] if rows else []
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for name in names:
        table.add_column(name, justify="left" if name == names[0] else "right", overflow="fold")
    for row in rows:
        table.add_row(*(printable(row.get(name, "")) for name in names))
    screen = console()
    if not screen.is_terminal:
        screen.width = 200
    screen.print(table)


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
                "payment": money(statement.payment) if statement else "",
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
    print(*map(printable, filter(None, lines)), sep="\n")
    counts = [strategy_title(result.strategy or ""), result.trials and f"{result.trials} trials"]
    summary = ", ".join(map(str, filter(None, [*counts, f"{result.exchanges} exchanges"])))
    print(f"{summary}. Report: {out / 'report.html'}")
