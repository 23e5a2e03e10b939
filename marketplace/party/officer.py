"""A seller's page for a privacy officer, made from its own ledger alone."""

from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from marketplace.party.account import balance_of
from marketplace.party.consent import Consent, requests
from marketplace.party.ledger import Ledger, by_study
from marketplace.party.masks import PEER, Masks
from marketplace.party.policy import Policy
from marketplace.privacy.coverage import COVERAGE
from marketplace.records import now
from marketplace.wording import listed

_OF_A_RELEASE = {"describe", "release"}
_EMPTY = {"appraise", "compare"}  # Their replies say nothing of the rows.
_TEMPLATES = Environment(
    loader=PackageLoader(__package__, ""), autoescape=True, undefined=StrictUndefined
)


def sum_key(state: Path) -> str:
    with closing(Ledger(state)) as ledger:
        return Masks(ledger, Policy()).public_key


def privacy_page(state: Path, name: str, policy: Policy | None) -> str:
    """`policy` is None where only the state folder is at hand."""
    asked = {own.study: own for own in requests(state)}
    with closing(Ledger(state)) as ledger:
        spending = ledger.spending()
        studies = [
            {"id": study, "time": entries[-1]["time"][:10]}
            | _summary(ledger, study, asked.get(study), entries, spending.get(study, (0, 0))[0])
            for study, entries in by_study(ledger.sent()).items()
            if study
        ]
        peers = {peer: key.decode() for peer, key in ledger.recall_all(PEER).items()}
        spent = ledger.spent()
    return _TEMPLATES.get_template("officer.html").render(
        name=name,
        today=now()[:10],
        policy=policy,
        studies=studies,
        spent=spent,
        coverage=COVERAGE,
        key=sum_key(state),
        peers=peers if policy is None or policy.peers is None else policy.peers,
    )


def _summary(
    ledger: Ledger, study: str, asked: Consent | None, entries: list[dict[str, Any]], spent: float
) -> dict[str, Any]:
    """`asked` is None where no request of the study is on file."""
    kinds, balance = Counter(entry["kind"] for entry in entries), balance_of(ledger, study)
    exact = [k for k in kinds if k in COVERAGE and COVERAGE[k].treatment == "off"]
    exact = [kind for kind in exact if kind not in _EMPTY]
    if not exact and balance is not None:
        epsilon, delta = balance.guarantee.epsilon, balance.guarantee.delta
        guarantee = f"Epsilon {epsilon:g} and delta {delta:g} over everything"
    elif not exact:
        guarantee = "Only public facts left"
    elif spent or (asked and asked.release.name == "dp"):  # A release sent again costs nothing.
        exact = [kind for kind in exact if kind not in _OF_A_RELEASE]
        guarantee = "Its release is private" + f", but {listed(exact)} had none" * bool(exact)
    else:
        doubt = ", unless an earlier private release was sent again" * (asked is None)
        guarantee = f"None for {listed(exact)}{doubt}"
    left = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items())
    return {
        "buyer": asked.purpose.buyer if asked else "",
        "left": f"{left}; {sum(entry['size'] for entry in entries):,} bytes",
        "guarantee": guarantee,
        "epsilon": spent,
        "uncovered": bool(exact),
    }
