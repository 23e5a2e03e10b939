"""What a regime decides: what may be asked of whom, and how models come from the answers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from marketplace.config.settings import Command, DataSettings, ModelSettings, Protection, Settings
from marketplace.errors import InputError
from marketplace.federation.dispatcher import Dispatcher
from marketplace.federation.messages import Agreement, Arrays, Header, Payload, Play, Played
from marketplace.federation.profile import Describe, Profile, Terms
from marketplace.federation.replies import read_body, refuse
from marketplace.learning.metrics import get_metric
from marketplace.notes import Note, note
from marketplace.ot.distance import Landscape
from marketplace.privacy.releases import get_release
from marketplace.schema import ALL_TEXT_WIDTHS, Schema
from marketplace.selection.market import Market
from marketplace.selection.trial import Trial
from marketplace.study.distances import Distances
from marketplace.study.federation import Federation
from marketplace.study.layout.outline import outline
from marketplace.study.layout.profiles import ExactProfiles, NoisyProfiles
from marketplace.study.plan import Order, Plan
from marketplace.study.result import Privacy
from marketplace.study.training.loop import Algorithm, Models, train
from marketplace.study.training.sums import OpenSum, sums_for
from marketplace.tasks import task_of
from marketplace.tasks._rates import Rates

LARGEST_SHARE = 0.8  # of one seller in a secure sum, which would otherwise hide next to nothing
Casts = dict[str, list[Trial]]  # for each seller that plays the buyer, the others' trainings


class Regime(ABC):
    usual_pilot = 1_000  # rows of each seller
    text_widths = ALL_TEXT_WIDTHS  # the features of all hashed text together
    usual_rounds: int | None = None  # if they do not depend on the model
    picks_rows = True  # whether a lone seller may rank its rows for a buyer without labels
    real_plays = True  # whether sellers play the buyer on their rows, or the platform for them
    spends = False  # whether the parties pay epsilon, and so need ledgers that outlive the study
    trains_once = False  # whether formal training uses up what another purchase would need

    def __init__(self, protection: Protection) -> None:
        self.protection, self.release = protection, get_release(protection.release)
        self.profiles = NoisyProfiles() if self.release.private else ExactProfiles()

    # These serve the planning.

    def check(self, settings: Settings) -> None:
        """Refuse the settings that it rules out. This needs no data."""
        self.release.check_data(settings.data)
        if self.protection.secure_sum and (obstacle := self.needs_single_updates(settings)):
            raise InputError(f"privacy.secure_sum hides the single updates that {obstacle}")

    def needs_single_updates(self, settings: Settings) -> str | None:
        """What rules out a secure sum, if anything does, and the cure."""
        if settings.strategy.target is not None:
            return f"{settings.strategy.target} combines; choose a built-in strategy"
        if settings.model.learner not in ("auto", "network", "trees"):
            return f"model={settings.model.name} needs; choose a network or trees"
        return None

    def check_order(self, command: Command, order: Order) -> None:
        """Refuse an order that no sum of several sellers can fill, if nothing else is sent."""
        if not self.protection.only_sums or command == "value":
            return
        goal, given = order.goal, order.mixture
        most = np.minimum(order.stock, int(LARGEST_SHARE * goal.budget))
        short = goal.exact and most[most >= order.min_rows].sum() < goal.budget
        if short or len(order.sellers) < 2 or (given is not None and given.max() > LARGEST_SHARE):
            raise InputError(
                "a secure sum that the buyer or a seller insists on needs several sellers, none "
                f"with over {LARGEST_SHARE:.0%} of the rows; change the sellers, budget or mixture"
            )

    def check_parties(self, headers: dict[str, Header]) -> None:
        """The buyer comes first. With labels it offers half of its rows, which must be a group."""
        buyer, *sellers = headers.values()
        if self.protection.secure_sum and (bare := [s.name for s in sellers if not s.sum_key]):
            raise refuse(bare[0], "it has no key for a secure sum")
        if buyer.stock >= (group := self.release.parameters().get("group_size", 1)):
            return
        needs, why = f"{group:,} rows", "they"
        if buyer.labels != "none":
            needs, why = f"{2 * group - 1:,} rows", "half of them are kept for scoring and the rest"
        cure = f", or lower that setting to {buyer.stock} if every policy allows it"
        raise InputError(
            f"the buyer has too few rows: it needs at least {needs}, since {why} must make a group "
            f"of release.group_size={group}. Add rows{cure if buyer.stock > 1 else ''}"
        )

    def check_outline(self, layout: Schema) -> None:
        """Refuse what the parties' noisy answers cannot serve."""
        if self.release.private and isinstance(task_of(layout), Rates):
            raise InputError(f"release=dp does not cover {layout.task}; use the default release")

    def usual_hidden(self, layout: Schema) -> list[int]:
        return [64]

    def model(self, wanted: ModelSettings, after: Sequence[ModelSettings] = ()) -> ModelSettings:
        """What one of the buyer's models comes to, if it is trained `after` those."""
        return wanted

    def companions(self, model: ModelSettings, layout: Schema) -> list[ModelSettings]:
        """The models that `model=auto` trains beside this one."""
        return []

    def uncovered(self, model: ModelSettings) -> str | None:
        """The setting that does not cover this model, for which `model=auto` leaves it out."""
        return None

    def outline(self, settings: Settings, headers: list[Header]) -> Schema:
        """The schema without its statistics. The buyer's header comes first."""
        windows = self.profiles.windows(settings.data, headers)
        return outline(settings, headers, self.text_widths, windows)

    @abstractmethod
    def describe(
        self,
        data: DataSettings,
        outline: Schema,
        terms: Terms,
        headers: dict[str, Header],
        dispatcher: Dispatcher,
    ) -> tuple[Describe, dict[str, Profile], list[Note]]:
        """A question, the profiles from which the schema is made, and the check's findings."""

    def agreed(self, agreement: Agreement, order: Order, headers: dict[str, Header]) -> Agreement:
        """The agreement, with what the regime has to add."""
        return agreement

    def privacy_notes(self, headers: dict[str, Header], agreement: Agreement) -> Iterator[Note]:
        """What the buyer should know about the limits of the protection."""
        if trusting := [
            name for name, own in headers.items() if own.sum_key and not own.knows_peers
        ]:
            yield note("first_keys", trusting)

    # These carry out the plan.

    @abstractmethod
    def collect_releases(
        self, plan: Plan, federation: Federation, headers: dict[str, Header]
    ) -> tuple[Arrays, list[Note]]:
        """What the parties release, and the findings that come with it. Both are stored."""

    @abstractmethod
    def distances(self, plan: Plan, releases: Arrays, findings: list[Note]) -> Distances: ...

    def appraise(self, plan: Plan, federation: Federation, distances: Distances) -> None:  # noqa: B027
        """Tell each seller what the distances say of its own rows."""

    @abstractmethod
    def algorithm(
        self, plan: Plan, federation: Federation, part: Agreement, sums: OpenSum
    ) -> Algorithm:
        """How one of the study's models is trained."""

    def train(
        self, plan: Plan, federation: Federation, key: str, title: str, trials: Sequence[Trial]
    ) -> Models:
        trials = [with_owned(plan, trial) for trial in trials]
        training = plan.training.fitted_to(int(max(trial.rows.sum() for trial in trials)))
        plan = plan.model_copy(update={"training": training})
        parts, sums = plan.agreement.parts, sums_for(plan, trials)
        algorithms = {own.model.name: self.algorithm(plan, federation, own, sums) for own in parts}
        return train(federation, algorithms, key, title, trials)

    def try_out(
        self, plan: Plan, federation: Federation, key: str, title: str, trials: Sequence[Trial]
    ) -> Models:
        """The models by which the buyer judges purchases that it has not made."""
        return self.train(plan, federation, key, title, trials)

    def play(
        self, plan: Plan, federation: Federation, key: str, request: Play, casts: Casts
    ) -> dict[str, Played]:
        """What each seller finds of the models of its cast."""
        models = self.train(plan, federation, key, "Full size", list(chain(*casts.values())))
        numbers = np.arange(len(models.diverged)).reshape(len(casts), -1).tolist()
        requests = {
            name: Payload.of(request, **models.arrays(own))
            for name, own in zip(casts, numbers, strict=True)
            if not any(models.diverged[n] for n in own)
        }
        with federation.step("Sellers play the buyer"):
            replies = federation.dispatcher.ask(requests)
        found = {name: read_body(name, reply, Played) for name, reply in replies.items()}
        low, high = get_metric(plan.agreement.metric).bounds
        for name, own in found.items():
            for scores in own.scores:
                if len(scores) != 1 + len(casts[name]):
                    raise refuse(name, "it scores other models than it was sent")
                if not low - 1e-9 <= min(scores) <= max(scores) <= high + 1e-9:
                    raise refuse(name, f"it reports a score outside {low:g} to {high:g}")
        return found

    def market(self, plan: Plan, landscape: Landscape, pilots: np.ndarray) -> Market:
        order, protection = plan.order, self.protection
        return Market(
            landscape,
            order.stock,
            pilots,
            order.min_rows,
            order.prices,
            largest_share=LARGEST_SHARE if protection.only_sums and len(pilots) > 1 else 1,
            largest_trial_share=LARGEST_SHARE if protection.secure_sum and len(pilots) > 1 else 1,
        )

    @abstractmethod
    def summary(self, plan: Plan) -> Privacy:
        """For result.json."""


def with_owned(plan: Plan, trial: Trial) -> Trial:
    """A model for the buyer also learns from the rows that it has paid for before."""
    order = plan.order
    owned = np.where(trial.rows + order.owned >= order.min_rows, order.owned, 0)
    if trial.source == "rehearsal" or not owned.any():
        return trial
    weights, rows = trial.mixture * trial.size + owned, trial.rows + owned
    samples = max(trial.samples_per_round, plan.samples_per_round(rows.sum()))
    return replace(trial, mixture=weights / weights.sum(), rows=rows, samples_per_round=samples)


def ask_profiles(dispatcher: Dispatcher, parties: list[str], asked: Describe) -> dict[str, Profile]:
    replies = dispatcher.ask(dict.fromkeys(parties, Payload.of(asked)))
    return {name: read_body(name, payload, Profile) for name, payload in replies.items()}
