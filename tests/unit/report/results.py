"""Results of every kind, made from a stored study so that no model need be trained."""

from marketplace.federation.messages import ErrorGroup
from marketplace.study.result import Achieved, Baseline, Interval, load_result
from tests.helpers import ROOT

# It bought 30 rows from a at 1.00, and 30 from b at 2.00. It predicted 90.0% and achieved as much.
STORED = load_result(ROOT / "tests/formats/1/study")
MARKUP = "<b>Ünï & $co$</b>"


def around(score, margin):
    return Interval(score=score, low=score - margin, high=score + margin)


def judged(verdict, gain, margin, own=0.8, direction=1, **fields):
    """The stored study, with this verdict on a gain that grows with the rows."""

    def offer(each):
        added = gain * (each.budget / 60) ** 0.3
        predicted = around(own + direction * added, 1.5 * margin)
        return each.model_copy(update={"gain": around(added, margin), "predicted": predicted})

    purchase = offer(STORED.even_split)
    found = {
        "verdict": verdict,
        "baseline": Baseline(
            constant=own * (1 - direction * 0.35), own=around(own, 2 * margin), rows=70
        ),
        "gain": purchase.gain,
        "predicted": purchase.predicted,
        "achieved": Achieved(
            score=0.95 * own + direction * gain, error=margin, rows=30, own=0.95 * own
        ),
        "even_split": purchase,
        "curve": list(map(offer, STORED.curve)),
        "frontier": list(map(offer, STORED.frontier)),
        "models": ["mlp", "trees"],
        "blend": {
            "own linear": 0.1,
            "own forest": 0.2,
            "purchased trees": 0.45,
            "adapted forest": 0.25,
        },
        "errors": [
            ErrorGroup(label="Well", rows=20, error=0.1, own_error=0.15),
            ErrorGroup(label=MARKUP, rows=10, error=0.2, own_error=0.4),
        ],
    }
    return STORED.model_copy(update=found | fields)


def declined(result, **fields):
    """The same study, had it bought nothing."""
    nothing = {
        "rows": dict.fromkeys(result.sellers, 0),
        "mixture": dict.fromkeys(result.sellers, 0.0),
        "sellers": {n: s.model_copy(update={"statement": None}) for n, s in result.sellers.items()},
        "cost": 0.0,
        "gain": around(0, 0),
        "predicted": result.baseline.own,
        "declined": result.even_split,
        "blend": {"own linear": 0.4, "own forest": 0.6},
    }
    return result.model_copy(update=nothing | fields)


NO_TRIALS = {"history": [], "trials": 0} | dict.fromkeys(
    ["curve", "frontier", "path", "aggregators", "even_split", "beats_even_split", "selector"]
)
NO_PURCHASE = dict.fromkeys(["rows", "mixture", "cost", "predicted", "achieved", "blend", "errors"])
FIFTHS = [
    ErrorGroup(predicted=9e4 * n, actual=8e4 * n + 25e3, rows=6, error=2e4 * n, own_error=3e4 * n)
    for n in range(1, 6)
]
CLASSES = [ErrorGroup(label=str(n), rows=3, error=n / 100) for n in range(100)]
WORTH_IT = judged("buy", 0.08, 0.03, worth=50, excluded={MARKUP: "its policy does not allow trees"})
KINDS = {
    "format 1": STORED,
    "worth it": WORTH_IT,
    "too dear": declined(judged("do_not_buy", 0.08, 0.03, worth=5)),
    "useless but bought": judged("do_not_buy", -0.01, 0.012, errors=CLASSES),
    "unclear": judged("unclear", 0.02, 0.04, rows_to_settle=1200),
    "regression": judged("buy", 8e8, 3e8, own=4e9, direction=-1, metric="mse", errors=FIFTHS),
    "trained": judged("unclear", 0.001, 0.04, command="train", predicted=None, **NO_TRIALS),
    "own is enough": declined(
        judged("do_not_buy", 0, 0.02), target=0.7, reachable=True, declined=None, **NO_TRIALS
    ),
    "out of reach": declined(
        WORTH_IT,
        **NO_PURCHASE | dict.fromkeys(["verdict", "gain", "declined", "worth"]),
        target=0.99,
        reachable=False,
        best_reachable=WORTH_IT.even_split,
    ),
}
