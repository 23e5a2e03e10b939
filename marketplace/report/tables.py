"""The market's lists as tables of text, for the terminal and the console alike."""

from collections.abc import Iterable, Sequence

from marketplace.dictionary import Dictionary
from marketplace.federation.messages import Listing
from marketplace.sales import Sale
from marketplace.study.result import Catalog
from marketplace.wording import counted, filled_columns, moment, money, number

Table = list[dict[str, str]]
_COLUMNS = 12  # that an entry names
_EXACT = {
    "trusted": "exact studies if you ask",
    "approval": "exact studies by approval",
    "never": "no exact studies",
}


def catalog_table(catalog: Catalog) -> Table:
    return filled_columns(
        [
            {
                "seller": name,
                "rows": f"{own.rows:,}",
                "for sale": _for_sale(own),
                "yours": f"{own.owned:,}" if own.owned else "",
                "price": money(own.price, catalog.currency),
                "columns": _columns(own),
                "terms": "; ".join(_terms(own)),
            }
            for name, own in catalog.sellers.items()
        ]
    )


def _for_sale(own: Listing) -> str:
    """Under a guarantee, where that is what a buyer gets or where some of it is spent."""
    if own.rows_left is None or (own.exact == "unasked" and own.rows_left == own.rows):
        return ""
    return f"{own.rows_left:,} at epsilon {own.epsilon:g}" if own.rows_left else "none"


def _columns(own: Listing) -> str:
    if not own.columns:
        kind = "images" if own.kind == "images" else "arrays"
        return f"{kind} of {' by '.join(map(str, own.shape))}" if own.shape else kind
    more = len(own.columns) - _COLUMNS
    return ", ".join(own.columns[:_COLUMNS]) + f" and {more:,} more" * (more > 0)


def _terms(own: Listing) -> Iterable[str]:
    if own.approval == "manual":
        yield "approves by hand"
    if own.exact != "unasked":
        yield _EXACT[own.exact]
    if own.secure_sum:
        yield "only in a secure sum"
    yield f"releases {', '.join(own.releases)}"
    yield "any model" if "*" in own.models else f"models {', '.join(own.models)}"
    yield f"groups of {own.min_group} or more"
    yield f"orders of {counted(own.min_rows, 'row')} or more"
    if own.free_rows:
        yield f"a free sample of {counted(own.free_rows, 'row')}"
    if own.max_pilot:
        yield f"a pilot of at most {counted(own.max_pilot, 'row')}"


def subject(dictionary: Dictionary) -> str:
    label = f"Its label is '{dictionary.label}'." if dictionary.label else ""
    return f"{label} {dictionary.predicts}".strip()


def dictionary_table(dictionary: Dictionary) -> Table:
    return filled_columns(
        [
            {
                "column": name,
                "kind": own.kind,
                "meaning": own.meaning,
                "unit": own.unit,
                "usual": " to ".join(map(number, own.usual[::2])) if own.usual else "",
                "codes": ", ".join(
                    f"{c} ({o.meaning})" if o.meaning else c for c, o in own.codes.items()
                ),
            }
            for name, own in dictionary.columns.items()
        ]
    )


def sales_table(sales: Sequence[Sale]) -> Table:
    return filled_columns(
        [
            {"time": moment(own.time), "sale": own.sale, "buyer": own.buyer, "seller": own.seller}
            | {"rows": f"{own.rows:,}", "price": money(own.price), "payment": money(own.payment)}
            for own in sales
        ]
    )


def sales_total(sales: Sequence[Sale]) -> str:
    rows, paid = sum(own.rows for own in sales), sum(own.payment or 0 for own in sales)
    count = counted(len({own.sale for own in sales}), "sale")
    priced = f" for {money(paid)}" * any(own.payment is not None for own in sales)
    return f"{count}, of {counted(rows, 'row')}{priced} in all."
