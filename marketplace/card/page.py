"""card.html, and the part of the report that shows the same."""

from typing import Any

from marketplace.card import ModelCard, charts
from marketplace.card.words import About, Judged, predicted, survivors
from marketplace.pages import templates
from marketplace.plot import svg
from marketplace.wording import moment

TEMPLATES = templates("marketplace.report", "marketplace.card")  # The two share their look.
TEMPLATES.globals |= {"svg": svg, "moment": moment, "predicted": predicted, "survivors": survivors}


def card_values(card: ModelCard) -> dict[str, Any]:
    """What `card_parts.html` reads."""
    judged = Judged(card, card.evaluation) if card.evaluation else None
    plots = []
    if judged:
        found = judged.found
        plots = charts.survival(found.survival) + charts.calibration(
            found.calibration, judged.shares
        )
    return {"card": card, "about": About(card), "judged": judged, "plots": plots}


def card_page(card: ModelCard) -> str:
    return TEMPLATES.get_template("card.html").render(card_values(card))
