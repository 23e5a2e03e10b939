"""Finds a metric, a learner or a release by the name of its file.

A name reaches a party in a request. It can only choose among the files that are installed in one
package, so it cannot make the party import other code.
"""

import importlib
import pkgutil
from functools import cache
from typing import TypeVar

from marketplace.errors import InputError, blamed

T = TypeVar("T")


@cache
def plugin_names(package: str) -> list[str]:
    path = importlib.import_module(package).__path__
    return sorted(m.name for m in pkgutil.iter_modules(path) if not m.name.startswith("_"))


@cache
def load_plugin(base: type[T], setting: str, name: str) -> type[T]:
    """The subclass of `base` that the file `name`, in the package of `base`, defines."""
    package = base.__module__
    if name not in plugin_names(package):
        raise InputError(
            f"{setting}={name} is unknown; choose from {', '.join(plugin_names(package))}"
        )
    module = importlib.import_module(f"{package}.{name}")
    own = [c for c in vars(module).values() if getattr(c, "__module__", "") == module.__name__]
    found = [c for c in own if isinstance(c, type) and issubclass(c, base)]
    if len(found) != 1:
        raise InputError(f"{module.__name__} must define exactly one subclass of {base.__name__}")
    return found[0]


def load_class(base: type[T], setting: str, target: str) -> type[T]:
    """A user's own class, by its dotted name. Files name it too, so it may not be any callable."""
    with blamed(f"{setting}={target} cannot be imported"):
        found = pkgutil.resolve_name(target)
    if not (isinstance(found, type) and issubclass(found, base)):
        raise InputError(f"{setting}={target} is not a subclass of {base.__name__}")
    return found
