"""`fedmarket reproduce`, `bench` and `audit`."""

import pkgutil
from argparse import Namespace
from pathlib import Path

from marketplace.cli.display import show_table
from marketplace.config.compose import choices, configure
from marketplace.config.settings import Settings
from marketplace.errors import InputError
from marketplace.experiments.experiment import Experiment

_OWN = ("preset", "out", "cifar10", "cases", "seeds", "mixtures", "scale")
_EXPERIMENTS = {
    "fig1": "scaling:persistence",
    "fig3": "tracking:combined_against_aggregated",
    "fig4": "tracking:by_aggregator",
    "fig5": "prediction:estimators",
    "fig6": "paths:ascents",
    "fig7": "tracking:combined_against_aggregated",
    "fig8": "unlabelled:selection",
    "fig9": "scaling:projection",
    "table2": "fedwad:comparison",
    "aggregators": "aggregators:outside_values",
}


def _leading(options: Namespace) -> str | None:
    first = options.overrides[0] if options.overrides else "="
    return options.overrides.pop(0) if "=" not in first or Path(first).exists() else None


def _conduct(options: Namespace, group: str, name: str | None, target: str) -> None:
    if name not in choices(group):
        raise InputError(f"name one of: {', '.join(choices(group))}")
    own = [o for o in options.overrides if o.partition("=")[0] in _OWN]
    extra = [o for o in options.overrides if o not in own]
    experiment = configure(
        Experiment, [f"{group}={name}", *own], {"extra": extra}, name="experiments"
    )
    findings = pkgutil.resolve_name(f"marketplace.experiments.{target}")(experiment)
    path = findings.save(experiment)
    show_table([{key: str(value) for key, value in row.items()} for row in findings.table])
    print(f"Wrote {path}" + (f" and {path.with_suffix('.png')}" if findings.figure else ""))


def reproduce(options: Namespace) -> None:
    name = _leading(options)
    _conduct(options, "experiment", name, f"paper.{_EXPERIMENTS.get(name or '')}")


def bench(options: Namespace) -> None:
    name = _leading(options) or "speed"
    _conduct(options, "bench", name, f"bench.{name}:{name}")


def audit(options: Namespace) -> None:
    from marketplace.privacy.audit import run_audit

    data = _leading(options)
    settings = configure(Settings, options.overrides)
    out = settings.out or settings.folder("value").with_name(f"audit-{settings.release.name}")
    found = run_audit(settings, Path(data) if data else None, out)
    show_table(
        [
            {
                "party": name,
                "rows": str(party.rows),
                "recovered": f"{party.identified:.1%}",
                "without the shared measure": f"{party.identified_without_shared:.1%}",
                "membership AUC": ""
                if party.membership_auc is None
                else f"{party.membership_auc:.2f}",
            }
            for name, party in found.items()
        ]
    )
    print(f"An AUC of 0.5 is a guess. Wrote {out / 'audit.json'}, and a picture for each party.")
