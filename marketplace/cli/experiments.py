"""`fedmarket reproduce` and `bench`."""

import pkgutil
from typing import Annotated

from marketplace.cli.arguments import leading_word, words
from marketplace.errors import InputError

_OWN = ("preset", "out", "cifar10", "tables", "cases", "studies", "seeds", "mixtures", "scale")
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


def _conduct(overrides: list[str], group: str, name: str | None, target: str) -> None:
    from marketplace.cli.display import show_table
    from marketplace.config.compose import choices, composed, validated
    from marketplace.experiments.experiment import Experiment

    if name not in choices(group):
        raise InputError(f"name one of: {', '.join(choices(group))}")
    own = [o for o in overrides if o.partition("=")[0] in _OWN]
    extra = [o for o in overrides if o not in own]
    config = composed([f"{group}={name}", *own], {"extra": extra}, name="experiments")
    experiment = validated(Experiment, config)
    findings = pkgutil.resolve_name(f"marketplace.experiments.{target}")(experiment)
    path = findings.save(experiment)
    for table in filter(None, [findings.table, *findings.further.values()]):
        show_table([{key: str(value) for key, value in row.items()} for row in table])
    print(f"Wrote {path}" + (f" and {path.with_suffix('.png')}" if findings.figure else ""))


def reproduce(
    overrides: Annotated[list[str], words("NAME [preset=quick|paper] [KEY=VALUE]...")],
) -> None:
    """Run one of the paper's experiments."""
    name, overrides = leading_word(overrides)
    _conduct(overrides, "experiment", name, f"paper.{_EXPERIMENTS.get(name or '')}")


def bench(overrides: Annotated[list[str], words("[NAME] [KEY=VALUE]...")]) -> None:
    """Run a benchmark, by default speed."""
    name, overrides = leading_word(overrides)
    name = name or "speed"
    _conduct(overrides, "bench", name, f"bench.{name}:{name}")
