"""A result in plain words, for the terminal and the page alike."""

from collections.abc import Iterator

from marketplace.card.words import make_up
from marketplace.privacy.releases import release_class
from marketplace.report import verdict
from marketplace.report.facts import Facts
from marketplace.wording import counted, filled_columns, listed

_STRATEGIES = {
    "fedavg": "FedAvg",
    "fedprox": "FedProx",
    "scaffold_m": "SCAFFOLD with momentum",
    "scaffold": "SCAFFOLD",
    "fednova": "FedNova",
    "custom": "Your own strategy",
    "trees": "Boosted trees",
    "private": "Private gradient descent",
}
_LEARNERS = {
    "mlp": "a neural network",
    "linear": "a linear model",
    "additive": "an additive model",
    "trees": "boosted trees",
}
_COVERED = (
    "All that a seller sent about its rows is differentially private for each person (epsilon "
    "{epsilon:g}, delta {delta:g}). Its numbers of rows and of people, and the names and "
    "kinds of its columns, are public. That assumes a worker that the platform's code cannot "
    "reach, as in containers, or else a platform that sends honest code. The guarantee does not "
    "cover the buyer. Its rows stayed with it, and only summaries of its columns and classes, and "
    "its scores, left."
)
_SHARED = (
    " {} may share their noise, which assumes that at most one of them sides with the platform."
)
_MASKED = (
    " Where several sellers trained together, the platform saw only their sum. Differences between "
    "trainings may still tell about single sellers."
)
_NAMED = 5  # sellers that the headline names


def strategy_title(name: str) -> str:
    return _STRATEGIES.get(name, name)


class Words(Facts):
    def verdict(self) -> str | None:
        return self.result.verdict and verdict.TITLES[self.result.verdict]

    def grounds(self) -> str | None:
        return verdict.grounds(self)

    def headline(self) -> str:
        result = self.result
        if result.reachable is False and result.target is not None:
            return f"Buy nothing: the target of {self.score(result.target)} is out of reach."
        if result.rows is None:
            nearest = min(result.sellers, key=lambda name: result.sellers[name].distance)
            return f"Of the single sellers, {nearest} is nearest to your data."
        if self.keeps_own:
            return "Buy nothing, and keep your own model."
        bought = sorted(((n, name) for name, n in result.rows.items() if n), key=lambda p: -p[0])
        whom = f" from {len(bought)} of the {len(result.rows)} sellers"
        if len(bought) == 1:
            whom = f" from {bought[0][1]}"
        elif len(bought) <= _NAMED:
            whom = ": " + listed([f"{n:,} from {name}" for n, name in bought])
        cost = "" if result.cost is None else f", at a cost of {self.money(result.cost)}"
        buy = "Bought" if result.status == "bought" else "Buy"
        verb = {"run": buy, "train": "Trained on", "value": "Nearest to your data are"}
        opening = "Even so, the study bought" if self._overruled else verb[result.command]
        if self._overruled and result.status == "quoted":
            opening = "Even so, what you asked for comes to"
        return f"{opening} {counted(self.to_buy, 'row')}{whom}{cost}."

    def details(self) -> list[str]:
        result, lines = self.result, []
        if (best := result.best_reachable) is not None:
            cost = "" if best.cost is None else f" for {self.money(best.cost)}"
            lines.append(
                f"The most promising purchase is {best.budget:,} rows{cost}, with an expected "
                f"{self.metric.title} of {self.interval(best.predicted)}. That is not enough to "
                "count on the target."
            )
        if owned := {name: rows for name, rows in (result.owned or {}).items() if rows}:
            whose = listed([f"{rows:,} from {name}" for name, rows in owned.items()][:_NAMED])
            lines.append(
                f"You already own {counted(sum(owned.values()), 'row')}, such as {whose}."
                if len(owned) > _NAMED
                else f"You already own {counted(sum(owned.values()), 'row')}: {whose}."
            )
        lines += verdict.figures(self)
        scored = result.baseline or result.achieved or result.predicted
        if scored and result.design and result.design.judged_on != "new rows":
            lines.append(f"All scores are for {result.design.judged_on}.")
        if self.to_buy:
            lines += self._expected()
        if result.selector == "distance":
            lines.append("The mixture was chosen by distance alone, without trial trainings.")
        lines += self.achieved()
        if self._overruled:
            lines.append(verdict.why_bought(self))
        if release_class(result.privacy.release).private and not result.trials:
            lines.append("The distances carry the release's noise; small gaps may be chance.")
        if result.privacy.covers:
            simulated = " The trials were simulated from noisy statistics." * bool(result.trials)
            lines.append(
                f"Epsilon {result.privacy.epsilon:g} covers all that each seller sends.{simulated}"
            )
        if result.privacy.secure_sum and result.command != "value":
            lines.append("Sellers that train together do so under a secure sum.")
        if result.status == "quoted" and result.rows is not None:
            lines.append("This is a quote, and nothing has been bought yet.")
        return lines

    def rows(self, rows: int, groups: int | None) -> str:
        """Some of the buyer's rows, and the groups that they are."""
        later = "later " * bool(self.result.design and self.result.design.time)
        return f"{rows:,} of your {later}rows" + (
            f", in {counted(groups, 'group')}," if groups else ""
        )

    def open_offers(self) -> list[int]:
        result = self.result
        return [n for n in range(len(result.offers())) if any(result.to_pay(n).values())]

    def offers(self) -> list[dict[str, str]]:
        """One row of a table for each offer that can still be accepted, or topped up to."""
        result, rows = self.result, []
        for number in self.open_offers():
            offer = result.offers()[number]
            own = sorted(((n, name) for name, n in offer.rows.items() if n), reverse=True)
            parts = [f"{n:,} from {name}" for n, name in own[:_NAMED]]
            rows.append(
                {
                    "offer": f"{number}" + " (recommended)" * (offer.rows == result.rows),
                    "rows": ", ".join(parts) + ", and others" * (len(own) > _NAMED),
                    "cost": self.money(offer.cost),
                    "to add": self._added(number) if result.status == "bought" else "",
                    f"expected {self.metric.title}": self.score(offer.predicted.score),
                    "gain": self.gain_interval(offer.gain) if offer.gain else "",
                }
            )
        return filled_columns(rows)

    def _added(self, offer: int) -> str:
        cost = self.result.cost_of(rows := self.result.to_pay(offer))
        return counted(sum(rows.values()), "row") + f" for {self.money(cost)}" * (cost is not None)

    def lent(self) -> str | None:
        """What the buyer has had unpaid, and what the sellers found in its place."""
        if not (most := max((self.result.seen or {}).values(), default=0)):
            return None
        sellers = self.result.sellers.items()
        found = [
            f"{self.signed_gain(s.foretold)} at {n}" for n, s in sellers if s.foretold is not None
        ]
        worth = "was worth" if self.result.privacy.covers else "rests on"
        said = f"What reached you unpaid {worth} at most {counted(most, 'row')} of any seller."
        who = "simulated sellers" if self.result.privacy.covers else "sellers"
        return said + f" Playing your part, {who} gained {listed(found)}." if found else said

    def excluded(self) -> dict[str, str]:
        """Why each of these sellers took no part, with a full stop."""
        return {name: why.removesuffix(".") + "." for name, why in self.result.excluded.items()}

    def model(self) -> str | None:
        """Where the delivered model's answers come from."""
        if self.keeps_own and self.result.status != "quoted":
            return "You receive your own model, which was trained on your rows alone."
        members = {name: weight for name, weight in (self.result.blend or {}).items() if weight}
        if len({name.split()[0] for name in members}) > 1:
            return f"You receive a blend of models. It {make_up(members)}."
        return f"What you receive {make_up(members)}." if members else None

    def learners(self) -> str | None:
        if not (self.result.models and self.to_buy):
            return None
        kinds = [_LEARNERS.get(name, f"the model {name}") for name in self.result.models]
        return f"The purchased rows trained {listed(kinds)}."

    def privacy(self) -> str:
        privacy = self.result.privacy
        masked = _MASKED * (privacy.secure_sum and self.result.command != "value")
        if privacy.covers:
            shared = _SHARED.format(listed(privacy.shared_noise or [])) * bool(privacy.shared_noise)
            return _COVERED.format(**privacy.model_dump()) + shared + masked
        what = release_class(privacy.release).description.format(**privacy.model_dump())
        released = f"Each party released {what}"
        if self.result.command == "value":
            return released
        trees = privacy.histograms or "trees" in (self.result.models or [])
        histograms = ", exact histograms of the sellers' columns and labels" * trees
        seen = (
            f"{released} The training was exact, so the sellers' rows were unprotected, and could "
            f"be read back by a buyer or a platform that set out to. The platform saw model updates"
            f"{histograms} and the buyer's scores, and the buyer saw the trained models.{masked}"
        )
        if self.result.baseline is None:
            return seen + " The platform also saw summaries of errors." * bool(self.result.errors)
        return (
            f"{seen} The buyer's rows stayed with it, and so did the models fitted to them. Apart "
            "from its release, only scores, error summaries and the blend's weights left it."
        )

    @property
    def _overruled(self) -> bool:
        """Whether rows were bought although the verdict does not favour it."""
        return self.to_buy > 0 and self.result.verdict not in (None, "buy")

    def _expected(self) -> Iterator[str]:
        result = self.result
        if result.predicted is not None:
            model = " with the purchase" if result.baseline else ""
            yield f"Expected {self.metric.title}{model}: {self.interval(result.predicted)}."
        if result.reachable and result.target is not None:
            least = "smallest" if result.cost is None else "cheapest"
            yield f"This is the {least} purchase likely to reach {self.score(result.target)}."
        if (even := result.even_split) is not None and len(result.sellers) > 1:
            if even.rows == result.rows:
                yield "No mixture beat an even split by more than noise, so this is that split."
            else:
                same = "size" if even.budget == self.to_buy else "cost"
                score = self.score(even.predicted.score)
                yield f"An even split of the same {same} is expected to score {score}."

    def achieved(self) -> Iterator[str]:
        if (achieved := self.result.achieved) is None:
            return
        whose, own = " of your own model" if self.keeps_own else "", ""
        if achieved.own is not None and self.to_buy:
            own = f" On those rows, your own model scores {self.score(achieved.own)}."
        # A verdict rests on those rows too, so they have a part in whether anything is bought.
        choice = "the trials" if self.result.baseline and self.result.trials else "the choice"
        yield (
            f"Achieved {self.metric.title}{whose}: {self.score(achieved.score)}, on "
            f"{self.rows(achieved.rows, achieved.groups)} that played no part in {choice}.{own}"
        )
        if not own:  # After two scores, a remark would not say which one it means.
            yield from filter(None, [self.metric.remark(achieved.score)])
