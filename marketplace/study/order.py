"""The buyer's wishes, checked against what the parties declare before any data is touched."""

import math
from collections.abc import Mapping

import numpy as np

from marketplace.config.settings import PILOT, Command, Settings
from marketplace.errors import InputError, quoted
from marketplace.federation.messages import Header, Sgd, Source
from marketplace.schema import Schema, fold
from marketplace.selection.market import Goal
from marketplace.selection.mixtures import apportion


class Brief:
    """Arrays have one entry for each seller, in the order of `sellers`."""

    def __init__(
        self, command: Command, settings: Settings, sellers: list[Header], buyer: Header
    ) -> None:
        self.command, self.settings = command, settings
        self.sellers = [seller.name for seller in sellers]
        self.labelled = buyer.labels != "none"
        self.min_rows = np.array([seller.min_rows for seller in sellers])
        self.stock = np.array([seller.stock for seller in sellers])
        self.notes: list[str] = []
        if short := [s for s in sellers if s.stock < s.min_rows]:
            raise InputError(
                f"'{short[0].name}' offers {short[0].stock} rows, fewer than the "
                f"{short[0].min_rows} that its policy's rule 'min_rows' asks for a training"
            )
        self.prices = self._prices()
        self.mixture = self.shares("mixture", settings.mixture)
        self.start = self.shares("selector.start", settings.selector.start)
        self.tries = command == "run" and self.labelled and settings.selector.name != "distance"
        self.goal = self._goal()
        # Appendix C.3: with one seller and no labels, the choice is among that seller's rows.
        self.picks_rows = len(sellers) == 1 and not self.labelled and command != "train"
        self.pilot = settings.pilot or (int(self.stock[0]) if self.picks_rows else PILOT)
        self.source: Source = "best" if self.picks_rows else "stock"
        self._check_trials()

    def _by_seller(self, setting: str, values: Mapping[str, float]) -> dict[str, float]:
        known = {fold(name): name for name in self.sellers}
        if unknown := [name for name in values if fold(name) not in known]:
            raise InputError(
                f"{setting} names {quoted(unknown)}, but the sellers are {quoted(self.sellers)}"
            )
        return {known[fold(name)]: value for name, value in values.items()}

    def shares(self, setting: str, values: Mapping[str, float] | None) -> np.ndarray | None:
        if values is None:
            return None
        given = self._by_seller(setting, values)
        shares = np.array([given.get(name, 0.0) for name in self.sellers])
        if not shares.any():
            raise InputError(f"{setting} needs a share above zero for at least one seller")
        return shares / shares.sum()

    def _prices(self) -> np.ndarray | None:
        if self.settings.prices is None:
            if self.settings.spend is not None:
                raise InputError("spend= needs prices: add prices.yaml, or set prices={NAME:PRICE}")
            return None
        given = self._by_seller("prices (prices.yaml)", self.settings.prices)
        if missing := [name for name in self.sellers if name not in given]:
            raise InputError(f"prices (prices.yaml) has no price for {quoted(missing)}")
        return np.array([given[name] for name in self.sellers])

    def _goal(self) -> Goal:
        settings, total = self.settings, int(self.stock.sum())
        exact = settings.target is None and settings.spend is None
        budget = settings.budget or (max(total // 2, int(self.min_rows.max())) if exact else total)
        if budget > total:
            raise InputError(f"budget={budget} is above the sellers' stock of {total} rows")
        if (self.mixture is None and self.command == "train") or (
            self.mixture is not None and self.command == "run"
        ):
            raise InputError(
                "train needs 'mixture={NAME:SHARE,...}'; run chooses the mixture itself"
            )
        if self.mixture is not None and exact:
            most = (self.stock + 1e-6) / np.maximum(self.mixture, 1e-12)
            if settings.budget is not None and budget > most.min():
                short = most.argmin()
                raise InputError(
                    f"mixture asks '{self.sellers[short]}' for {self.mixture[short] * budget:.0f} "
                    f"rows, above its stock of {self.stock[short]}; lower the budget or its share"
                )
            budget, named = min(budget, int(most.min())), self.mixture > 0
            apportion(self.mixture[named], budget, self.min_rows[named], self.stock[named])
        if exact:
            apportion(self.stock / total, budget, self.min_rows, self.stock)
            if settings.budget is None and self.command != "value":
                self.notes.append(
                    f"No budget was given, so {budget:,} of {total:,} rows are bought."
                )
        cheapest = 0 if self.prices is None else (self.prices * self.min_rows).min()
        if (settings.spend or math.inf) < cheapest or budget < self.min_rows.min():
            raise InputError("not even the smallest order can be bought; raise spend or budget")
        return Goal(budget, settings.spend, settings.target, settings.selector.confidence, exact)

    def _check_trials(self) -> None:
        settings = self.settings
        if not self.tries:
            why = "" if self.labelled else ", and the buyer has no labels to score them"
            if settings.target is not None:
                raise InputError(f"target= needs the trials of `fedmarket run`{why}")
            if settings.strategy.name == "auto" and self.command != "value":
                raise InputError(f"strategy=auto needs the trials of `fedmarket run`{why}")
            if self.picks_rows and self.command == "run" and self.goal.budget > self.pilot:
                raise InputError(
                    "the best rows are picked from the pilot; raise pilot to the budget"
                )
            return
        if self.pilot < self.min_rows.max():
            raise InputError(
                f"pilot={self.pilot} is below the {self.min_rows.max()} rows that the rule "
                f"'min_rows' of '{self.sellers[self.min_rows.argmax()]}' asks for a training"
            )
        least = 2 if settings.selector.name == "paper" else len(settings.strategy.candidates)
        if settings.trials < least:
            raise InputError(f"these settings need trials={least} or more")

    def effort(self, budget: int) -> float:
        """How many rows the sellers together pass through in one round of a purchase."""
        if self.settings.training.epochs is not None:
            return self.settings.training.epochs * budget
        # Two passes; up to ten where two would leave each seller only a few steps.
        return max(2 * budget, min(10 * budget, max(6_000, 640 * len(self.sellers))))

    def sgd(self, layout: Schema) -> Sgd:
        training, lr = self.settings.training, 0.05
        if layout.task == "regression":  # squared error diverges where the features move together
            lr = (
                min(0.02, 1 / math.prod(layout.input_shape)) if self.settings.model.dense else 0.005
            )
        return Sgd(
            lr=training.lr or lr * (1 - training.momentum),
            batch_size=training.batch_size,
            momentum=training.momentum,
            weight_decay=training.weight_decay,
        )
