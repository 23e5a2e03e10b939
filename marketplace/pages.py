"""The templates of every page. A user's text in them stays text."""

import re
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from marketplace.wording import escaped


def _shown(value: Any) -> Any:
    """A page may be printed to a terminal, and a mark of direction would turn its figures round."""
    if isinstance(value, Markup) or not isinstance(value, str):
        return value
    return escaped(re.sub(r"[\n\t]", " ", value))


def templates(*packages: str) -> Environment:
    loader = ChoiceLoader([PackageLoader(package, ".") for package in packages])
    return Environment(loader=loader, autoescape=True, undefined=StrictUndefined, finalize=_shown)
