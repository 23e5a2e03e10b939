"""A result in plain words, for the terminal and the page alike."""

from marketplace.learning.metrics import get_metric
from marketplace.privacy.releases import release_class
from marketplace.study.result import Interval, Result
from marketplace.wording import money

_STRATEGIES = {
    "fedavg": "FedAvg",
    "fedprox": "FedProx",
    "scaffold_m": "SCAFFOLD with momentum",
    "scaffold": "SCAFFOLD",
    "fednova": "FedNova",
    "custom": "Your own strategy",
    "trees": "Boosted trees",
}


def strategy_title(name: str) -> str:
    return _STRATEGIES.get(name, name)


class Words:
    def __init__(self, result: Result) -> None:
        # A buyer without labels has no metric, and no score is then shown.
        self.result, self.metric = result, get_metric(result.metric or "accuracy")
        self.score = self.metric.show

    def gain(self, value: float | None, error: float | None = None) -> str:
        if value is None:
            return ""
        return self.metric.show_gain(value) + (
            f" ± {self.metric.show_gain(error)}" if error else ""
        )

    def interval(self, predicted: Interval) -> str:
        if predicted.low is None or predicted.high is None:
            return self.score(predicted.score)
        ends = f"{self.score(predicted.low)} to {self.score(predicted.high)}"
        return f"{self.score(predicted.score)} (90% interval {ends})"

    def ranked_sellers(self) -> list[str]:
        """Those who sell most come first, then those who are nearest."""
        sellers, rows = self.result.sellers, self.result.rows or {}
        return sorted(sellers, key=lambda name: (-rows.get(name, 0), sellers[name].distance))

    def headline(self) -> str:
        result = self.result
        if result.reachable is False and result.target is not None:
            return f"Buy nothing: the target of {self.score(result.target)} is out of reach."
        if result.rows is None:
            nearest = min(result.sellers, key=lambda name: result.sellers[name].distance)
            return f"Of the single sellers, {nearest} is nearest to your data."
        bought = sorted(((n, name) for name, n in result.rows.items() if n), key=lambda p: -p[0])
        parts = [f"{n:,} from {name}" for n, name in bought]
        whom = f" from {len(parts)} of the {len(result.rows)} sellers"
        if len(parts) == 1:
            whom = f" from {bought[0][1]}"
        elif len(parts) <= 5:
            whom = f": {', '.join(parts[:-1])} and {parts[-1]}"
        cost = "" if result.cost is None else f", at a cost of {money(result.cost)}"
        verb = {"run": "Buy", "train": "Trained on", "value": "Nearest to your data are"}
        return f"{verb[result.command]} {sum(result.rows.values()):,} rows{whom}{cost}."

    def details(self) -> list[str]:
        result, lines = self.result, []
        if (best := result.best_reachable) is not None:
            cost = "" if best.cost is None else f" for {money(best.cost)}"
            lines.append(
                f"The most promising purchase is {best.budget:,} rows{cost}, with an expected "
                f"{self.metric.title} of {self.interval(best.predicted)}. That is not enough to "
                "count on the target."
            )
        if result.predicted is not None:
            lines.append(f"Expected {self.metric.title}: {self.interval(result.predicted)}.")
        if result.reachable and result.target is not None:
            least = "smallest" if result.cost is None else "cheapest"
            lines.append(
                f"This is the {least} purchase likely to reach {self.score(result.target)}."
            )
        if result.even_split is not None and result.rows is not None:
            even = result.even_split
            if even.rows == result.rows:
                lines.append(
                    "No mixture beat an even split by more than noise, so this is that split."
                )
            else:
                same = "size" if even.budget == sum(result.rows.values()) else "cost"
                score = self.score(even.predicted.score)
                lines.append(f"An even split of the same {same} is expected to score {score}.")
        if result.selector == "distance":
            lines.append("The mixture was chosen by distance alone, without trial trainings.")
        if result.achieved is not None:
            lines.append(
                f"Achieved {self.metric.title}: {self.score(result.achieved.score)}, on "
                f"{result.achieved.rows:,} of your rows that played no part in the choice."
            )
            lines += filter(None, [self.metric.remark(result.achieved.score)])
        if release_class(result.privacy.release).private and not result.trials:
            lines.append("The distances carry the release's noise; small gaps may be chance.")
        return lines

    def privacy(self) -> str:
        privacy = self.result.privacy
        what = release_class(privacy.release).description.format(**privacy.model_dump())
        released = f"Each party released {what}"
        if self.result.command == "value":
            return released
        return (
            f"{released} Beyond that, with no guarantee, the platform saw model updates "
            "and the buyer's scores, and the buyer saw the trained models."
        )
