"""What the default's short rounds gain and cost, beside the training of version 0.1.0."""

import time
from collections.abc import Iterable

from flwr.app import Message

from marketplace.events import ignore
from marketplace.experiments.experiment import SKEW_STUDY, Experiment, Findings
from marketplace.experiments.harness import embedded_request
from marketplace.study.pipeline import conduct
from marketplace.study.result import load_result

_TRAININGS = {
    "long rounds": ["strategy=fedprox", "training.rounds=15", "training.schedule=constant"],
    "the default": [],
}


def _measured(overrides: list[str]) -> dict[str, float]:
    """The processor's time is used, so that other work on the machine does not count."""
    with embedded_request(overrides) as (request, grid):
        sizes = {"MB to parties": 0.0, "MB from them": 0.0}
        push, pull = grid.push_messages, grid.pull_messages

        def counted(key: str, messages: Iterable[Message]) -> list[Message]:
            messages = list(messages)
            sizes[key] += sum(r.count_bytes() for m in messages for r in m.content.values()) / 1e6
            return messages

        vars(grid).update(
            push_messages=lambda messages: push(counted("MB to parties", messages)),
            pull_messages=lambda ids: counted("MB from them", pull(ids)),
        )
        began = time.process_time()
        conduct(request, grid, ignore)
        seconds, result = time.process_time() - began, load_result(request.out)
    assert result.achieved is not None
    cost = {"seconds": seconds, **sizes, "MB in all": sum(sizes.values())}
    return {"score": 100 * result.achieved.score, "exchanges": result.exchanges, **cost}


def rounds(experiment: Experiment) -> Findings:
    _measured(experiment.overrides("trials=1", "training.rounds=1"))  # Neither pays for imports.
    runs = {k: _measured(experiment.overrides(*SKEW_STUDY, *own)) for k, own in _TRAININGS.items()}
    before, after = runs.values()
    table = [{"training": k, **{n: f"{v:.1f}" for n, v in run.items()}} for k, run in runs.items()]
    ratios = {name: f"{after[name] / before[name]:.2f}" for name in before}
    return Findings([*table, {"training": "ratio", **ratios}], runs)
