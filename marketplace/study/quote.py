"""Puts a selection into the words and numbers of result.json."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from marketplace.federation.messages import Statement
from marketplace.seeds import generator
from marketplace.selection.correlation import rank_correlation
from marketplace.selection.market import Outcome
from marketplace.selection.optimizer import Choice, Plan
from marketplace.selection.shapley import Contributions, contributions
from marketplace.selection.surrogate import Prediction
from marketplace.study.handshake import Handshake
from marketplace.study.result import (
    AggregatorResult,
    Interval,
    Offer,
    Privacy,
    Result,
    SellerResult,
    TrialResult,
)

_FAR = 4  # times the trials' size, beyond which a prediction is flagged


class Quoter:
    def __init__(self, intake: Handshake) -> None:
        self.intake, self.brief, self.market = intake, intake.brief, intake.market

    def named(self, values: np.ndarray) -> dict[str, Any]:
        return dict(zip(self.brief.sellers, values.tolist(), strict=True))

    def valuation(self, plan: Plan | None, path: list[np.ndarray] | None = None) -> Result:
        """The distances, and a purchase that was made without trials."""
        return Result(**self._common(plan), path=list(map(self.named, path)) if path else None)

    def _common(self, plan: Plan | None, shares: Contributions | None = None) -> dict[str, Any]:
        brief, market, release = self.brief, self.market, self.brief.settings.release
        landscape, trains = self.intake.landscape, brief.command != "value"
        mixture = plan.mixture if plan else market.even if brief.mixture is None else brief.mixture
        sellers = {}
        for n, name in enumerate(brief.sellers):
            price = None if market.prices is None else market.prices[n]
            statement = None
            if plan and trains:
                statement = Statement(
                    rows=plan.rows[n],
                    payment=None if price is None else round(price * plan.rows[n], 10),
                    contribution=shares.values[n] if shares else None,
                    contribution_error=(shares.errors[n] or None) if shares else None,
                )
            sellers[name] = SellerResult(
                distance=landscape.singles[n],
                gradient=landscape.at(
                    market.even if brief.mixture is None else brief.mixture
                ).gradient[n],
                stock=market.stock[n],
                price=price,
                statement=statement,
            )
        return {
            "command": brief.command,
            "metric": self.intake.agreement.metric if brief.labelled else None,
            "strategy": brief.settings.strategy.name if trains else None,
            "selector": "distance" if plan and brief.mixture is None else None,
            "sellers": sellers,
            "mixture": self.named(mixture) if plan or brief.mixture is not None else None,
            "rows": plan and self.named(plan.rows),
            "cost": plan and market.cost(plan.rows),
            "distance": landscape.at(mixture).value,
            "aggwad": landscape.aggregated(mixture),
            "privacy": Privacy(
                release=release.name,
                group_size=release.group_size if release.name == "groups" else None,
                epsilon=release.epsilon if release.name == "dp" else None,
                delta=release.delta if release.name == "dp" else None,
            ),
            "warnings": [*self.intake.notes, *self._plain_warnings(plan)],
        }

    def _plain_warnings(self, plan: Plan | None) -> Iterator[str]:
        brief = self.brief
        if brief.settings.release.name == "rows":
            yield "release=rows was used: the platform can rebuild every released row."
        if not brief.labelled and brief.command != "value":
            yield "The buyer's rows have no labels, so no score can be predicted or measured."
        if (
            plan
            and brief.mixture is not None
            and np.abs(plan.rows - brief.mixture * plan.budget).max() > 1
        ):
            yield "The mixture was adjusted to meet the sellers' smallest orders."

    def recommendation(self, choice: Choice, waves: list[list[Outcome]]) -> Result:
        optimizer, plan, settings = choice.optimizer, choice.plan, self.brief.settings
        predicted, buys = optimizer.predict(plan), plan.reaches is not False
        layout = self.intake.agreement.layout
        chance = layout.target_scale**2 if layout.task == "regression" else 1 / layout.outputs
        rng = generator(settings.seed, "shapley")
        shares = contributions(optimizer, plan, chance, rng) if buys else None
        fields = self._common(plan if buys else None, shares)
        fields["warnings"] += self._warnings(choice, [o for w in waves for o in w])
        fields |= {"strategy": choice.strategy, "selector": settings.selector.name}
        if not buys:
            fields["distance"] = fields["aggwad"] = None
        frontier = (
            None if self.market.prices is None else optimizer.frontier(plan, choice.candidates)
        )
        history = self._history(waves, choice.held_out)
        return Result(
            **fields,
            predicted=Interval(**vars(predicted)) if buys else None,
            target=settings.target,
            reachable=plan.reaches,
            best_reachable=None if buys else self._offer(plan, predicted),
            even_split=self._offer(even, optimizer.predict(even))
            if (even := choice.even)
            else None,
            beats_even_split=choice.beats_even,
            estimator=optimizer.surrogate.name,
            curve=[self._offer(*pair) for pair in optimizer.curve(plan)],
            frontier=[self._offer(*pair) for pair in frontier] if frontier else None,
            path=list(map(self.named, choice.path)),
            aggregators={
                name: _aggregator(
                    [trial for trial in history if trial.strategy == name],
                    (choice.by_strategy or {}).get(name),
                )
                for name in settings.strategy.candidates
            },
            history=history,
            trials=len(history),
        )

    def _offer(self, plan: Plan, prediction: Prediction) -> Offer:
        return Offer(
            budget=plan.budget,
            cost=self.market.cost(plan.rows),
            rows=self.named(plan.rows),
            predicted=Interval(**vars(prediction)),
        )

    def _history(
        self, waves: list[list[Outcome]], held_out: np.ndarray | None
    ) -> list[TrialResult]:
        numbered = [(wave, outcome) for wave, own in enumerate(waves, 1) for outcome in own]
        return [
            TrialResult(
                wave=wave,
                strategy=outcome.trial.strategy,
                mixture=self.named(outcome.trial.mixture),
                rows=self.named(outcome.trial.rows),
                distance=outcome.distance,
                score=outcome.score,
                loss=outcome.loss,
                diverged=outcome.score is None,
                held_out=None if held_out is None else held_out[number],
            )
            for number, (wave, outcome) in enumerate(numbered)
        ]

    def _warnings(self, choice: Choice, outcomes: list[Outcome]) -> Iterator[str]:
        plan, settings = choice.plan, self.brief.settings
        tried = self.market.rehearsed_size(plan.mixture[None], np.array([plan.budget]))[0]
        tried = min(tried, max(outcome.trial.size for outcome in outcomes))
        if plan.budget > _FAR * tried:
            yield (
                f"The prediction extrapolates far: the purchase is {plan.budget / tried:.0f} times "
                "as large as the trials. A larger pilot would make it firmer."
            )
        if diverged := sum(outcome.score is None for outcome in outcomes):
            yield f"{diverged} of {len(outcomes)} trials diverged. A lower training.lr may help."
        if settings.selector.name == "paper":
            yield "selector=paper gives no interval, and can do worse than an even split."
        elif len(outcomes) < 10:
            yield f"With trials={len(outcomes)} the recommendation rests on little evidence."


def _aggregator(trials: list[TrialResult], predicted: Prediction | None) -> AggregatorResult:
    """Figures come from the first wave if they can, where all tried the same mixtures."""
    first = [trial for trial in trials if trial.wave == 1 and not trial.diverged]
    ranked = first if len(first) >= 4 else [trial for trial in trials if not trial.diverged]
    distances, scores = np.array([[t.distance, t.score] for t in ranked]).reshape(-1, 2).T
    correlation = rank_correlation(distances, scores)
    return AggregatorResult(
        trials=len(trials),
        diverged=sum(trial.diverged for trial in trials),
        correlation=correlation.value,
        low=correlation.low,
        high=correlation.high,
        loss=float(np.median([trial.loss or 0 for trial in first])) if first else None,
        predicted=Interval(**vars(predicted)) if predicted and first else None,
    )
