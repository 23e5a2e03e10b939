"""The plan that a study of format 1 or 2 worked out anew on each run, from its step `intake`."""

from typing import Any

from marketplace.formats.result import remarks
from marketplace.formats.settings import completed
from marketplace.schema import fold

Json = dict[str, Any]
_READING = (
    "label",
    "ignore",
    "keep",
    "categorical",
    "dates",
    "decimal",
    "sheet",
    "missing",
    "encoding",
    "text",
)


def plan_of(intake: Json) -> Json:
    settings, agreement = completed(intake["settings"]), intake["agreement"]
    parties = {
        name: {
            "version": version,
            "stock": intake["limits"][name][0],
            "min_rows": intake["limits"][name][1],
            "price": intake.get("price", {}).get(name),
            "max_pilot": intake.get("max_pilot", {}).get(name),
            "sum_key": intake.get("headers", {}).get(name, {}).get("sum_key"),
        }
        for name, version in intake["data"].items()
    }
    order, search = _order(settings, parties, agreement), None
    tries = settings["command"] == "run" and agreement["terms"]["labelled"]
    if tries and settings["selector"]["name"] != "distance":
        models = 1 if "trials" in intake["typed"] else 1 + len(agreement.get("others", []))
        search = {
            "selector": settings["selector"],
            "trials": settings["trials"] // models,
            "start": _shares(settings["selector"]["start"], order["sellers"]),
        }
    return {
        "command": settings["command"],
        "revision": intake.get("revision", 1),
        "parties": parties,
        "excluded": intake.get("excluded", {}),
        "order": order,
        "protection": {
            "release": settings["release"],
            "guarantee": agreement["terms"].get("guarantee"),
            "secure_sum": settings["privacy"]["secure_sum"],
        },
        "release": intake["release"],
        "agreement": agreement,
        "search": search,
        "training": _training(settings, intake["typed"], agreement, len(order["sellers"])),
        "reading": {name: settings["data"][name] for name in _READING},
        "notes": remarks(intake["notes"]),
    }


def _order(settings: Json, parties: Json, agreement: Json) -> Json:
    _, *rest = parties.items()  # The buyer comes first.
    sellers, terms = dict(rest), agreement["terms"]
    stock, min_rows = ([own[key] for own in sellers.values()] for key in ("stock", "min_rows"))
    listed = {fold(name): price for name, price in (settings["prices"] or {}).items()}
    prices = [listed.get(fold(n)) if own["price"] is None else own["price"] for n, own in rest]
    mixture = _shares(settings["mixture"], list(sellers))
    exact = not (settings["target"] or settings["spend"] or settings["worth"])
    budget = settings["budget"] or (max(sum(stock) // 2, *min_rows) if exact else sum(stock))
    if mixture and exact:
        most = (
            int((rows + 1e-6) / share) for rows, share in zip(stock, mixture, strict=True) if share
        )
        budget = min(budget, *most)
    goal = {key: settings[key] for key in ("spend", "target", "worth")} | {
        "budget": budget,
        "exact": exact,
        "confidence": settings["selector"]["confidence"],
    }
    # A study without a verdict has promised its purchase.
    promised = settings["command"] == "train" or (
        settings["command"] == "run" and not agreement.get("own_rows")
    )
    picks_rows = settings["command"] != "train" and not terms["labelled"] and len(sellers) == 1
    return {
        "sellers": list(sellers),
        "stock": stock,
        "pilots": [min(terms["pilot"], s["max_pilot"] or s["stock"], s["stock"]) for _, s in rest],
        "min_rows": min_rows,
        "prices": [p or 0.0 for p in prices] if any(p is not None for p in prices) else None,
        "goal": goal,
        "sized": bool(settings["budget"]) or not exact or promised,
        "mixture": mixture,
        "source": "best" if picks_rows else "stock",
    }


def _shares(given: Json | None, sellers: list[str]) -> list[float] | None:
    if given is None:
        return None
    folded = {fold(name): share for name, share in given.items()}
    shares = [folded.get(fold(name), 0.0) for name in sellers]
    return [share / sum(shares) for share in shares]


def _training(settings: Json, typed: list[str], agreement: Json, sellers: int) -> Json:
    given, strategy, model = settings["training"], settings["strategy"], agreement["model"]["name"]
    rounds = given["rounds"]
    if agreement["layout"]["kind"] != "table":
        rounds = max(rounds, min(given["rounds_per_seller"] * sellers, 90))
    networks = ("linear", "mlp", "cnn", "resnet18", "custom")
    if model not in networks and "strategy.name" not in typed:
        strategy = {"name": "fedavg"}
    names = ["trees" if model == "trees" else strategy["name"]]
    if names == ["auto"]:
        names = ["fedavg", "fedprox", "scaffold", "fednova"]
    if agreement["terms"].get("guarantee"):
        names, rounds = ["private"], given["rounds"] if "training.rounds" in typed else 100
    return {
        "strategy": strategy,
        "names": names,
        "rounds": rounds,
        "pace": given["effort"] * given["rounds"] / rounds,
        **{key: given[key] for key in ("epochs", "schedule", "fix_statistics")},
    }
