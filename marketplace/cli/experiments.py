"""`fedmarket reproduce` and `bench`."""

import pkgutil
from argparse import Namespace

from marketplace.cli.display import show_table
from marketplace.cli.tools import leading_word
from marketplace.config.compose import choices, composed, validated
from marketplace.errors import InputError
from marketplace.experiments.experiment import Experiment

_OWN = ("preset", "out", "cifar10", "tables", "cases", "seeds", "mixtures", "scale")
_EXPERIMENTS = {
    "fig1": "prediction:persistence",
    "fig3": "tracking:combined_against_aggregated",
    "fig4": "tracking:by_aggregator",
    "fig5": "prediction:estimators",
    "fig6": "paths:ascents",
    "fig7": "tracking:combined_against_aggregated",
    "fig8": "unlabelled:selection",
    "fig9": "prediction:projection",
    "table2": "fedwad:comparison",
    "aggregators": "aggregators:outside_values",
}


def _conduct(options: Namespace, group: str, name: str | None, target: str) -> None:
    if name not in choices(group):
        raise InputError(f"name one of: {', '.join(choices(group))}")
    own = [o for o in options.overrides if o.partition("=")[0] in _OWN]
    extra = [o for o in options.overrides if o not in own]
    config = composed([f"{group}={name}", *own], {"extra": extra}, name="experiments")
    experiment = validated(Experiment, config)
    findings = pkgutil.resolve_name(f"marketplace.experiments.{target}")(experiment)
    path = findings.save(experiment)
    for table in filter(None, [findings.table, *findings.further.values()]):
        show_table([{key: str(value) for key, value in row.items()} for row in table])
    print(f"Wrote {path}" + (f" and {path.with_suffix('.png')}" if findings.figure else ""))


def reproduce(options: Namespace) -> None:
    name = leading_word(options)
    _conduct(options, "experiment", name, f"paper.{_EXPERIMENTS.get(name or '')}")


def bench(options: Namespace) -> None:
    name = leading_word(options) or "speed"
    _conduct(options, "bench", name, f"bench.{name}:{name}")
