"""A guarantee: noisy summaries once, trials that ask no seller, and one noisy training."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from marketplace.check.noisy import swap_findings
from marketplace.config.limits import MOST_PRIVATE_ROUNDS
from marketplace.config.settings import (
    ADDITIVE,
    FIXED_FEATURES,
    DataSettings,
    ModelSettings,
    Settings,
)
from marketplace.errors import InputError
from marketplace.federation.dispatcher import Dispatcher
from marketplace.federation.messages import (
    Agreement,
    Arrays,
    Header,
    Payload,
    Play,
    Played,
    Simulation,
)
from marketplace.federation.private import Summarise
from marketplace.federation.profile import Describe, Profile, Terms
from marketplace.federation.replies import read_array, refuse
from marketplace.learning.private.features import fixed_width
from marketplace.learning.private.statistics import Statistics, shapes, visible
from marketplace.notes import Note, note
from marketplace.ot.distance import Landscape
from marketplace.ot.measure import Measure
from marketplace.ot.names import spread
from marketplace.privacy.guarantee import budget_of
from marketplace.privacy.mechanisms import clip
from marketplace.privacy.releases import release_class
from marketplace.schema import Schema
from marketplace.selection.design import few_sellers, typical_size
from marketplace.selection.market import Market
from marketplace.selection.trial import Trial
from marketplace.study.distances import Distances
from marketplace.study.federation import Federation
from marketplace.study.layout.profiles import check_counts
from marketplace.study.plan import Order, Plan
from marketplace.study.regime.base import Casts, Regime, ask_profiles
from marketplace.study.regime.inquiry import inquire
from marketplace.study.result import Privacy
from marketplace.study.store import RELEASES
from marketplace.study.training.loop import Algorithm, Models
from marketplace.study.training.noisy import NoisyBoosting, NoisyDescent, training_share
from marketplace.study.training.sums import OpenSum, sums_for
from marketplace.tasks import task_of
from marketplace.tasks._rates import Rates

_SURE = 3  # standard deviations of the noise
_DEEPEST = 3  # levels of a tree. With more, a leaf's rows would drown in its noise.
# Several models share the training's budget in these proportions.
_PORTIONS = {"mlp": 0.32, "additive": 0.28, "trees": 0.4}
# A training has about this many times the noise of one sum over all features. An even split keeps
# to so few sellers that this adds at most a share to the sample's variance, but to no fewer than 3.
_NOISE_FACTOR, _BEARABLE, _FEWEST_SELLERS = 6, 0.35, 3
_SLIVER = 0.3  # of an even share. A seller with less is left out, if its noise outweighs its rows.


class Private(Regime):
    """One guarantee covers all that a seller sends. The release is only the buyer's."""

    usual_pilot = 50_000  # The more people a summary reads, the less each of them pays.
    text_widths = 1_024  # Each feature adds noise.
    usual_rounds, picks_rows, real_plays = 100, False, False
    spends = trains_once = True

    def check(self, settings: Settings) -> None:
        super().check(settings)
        exact = "ask for privacy.exact=true, which needs each seller's trust or approval"
        if not (settings.model.dense or settings.model.name == "trees"):
            raise InputError(
                f"a guarantee does not cover model={settings.model.name}; choose model=auto, "
                f"linear, mlp or trees, or {exact}"
            )
        if settings.data.scaling == "none":
            raise InputError(
                f"a guarantee clips scaled rows; leave out data.scaling=none, or {exact}"
            )
        given = settings.training
        if (given.rounds or self.usual_rounds) * math.ceil(given.epochs or 1) > MOST_PRIVATE_ROUNDS:
            raise InputError(
                "training.rounds times training.epochs is beyond the limit of "
                f"{MOST_PRIVATE_ROUNDS:,} under a guarantee"
            )

    def needs_single_updates(self, settings: Settings) -> str | None:
        if (settings.training.epochs or 1) > 1:
            return "several steps a round need under a guarantee; leave out training.epochs"
        return super().needs_single_updates(settings)

    def usual_hidden(self, layout: Schema) -> list[int]:
        return [] if layout.kind == "images" else [32]

    def model(self, wanted: ModelSettings, after: Sequence[ModelSettings] = ()) -> ModelSettings:
        """Trees that follow other models correct them."""
        if wanted.name != "trees":
            return ModelSettings(name=wanted.name, hidden=wanted.hidden, args=FIXED_FEATURES)
        args = dict(wanted.args)
        if isinstance(depth := args.get("depth"), int):
            args["depth"] = min(depth, _DEEPEST)
        if not after:
            return ModelSettings(name="trees", args=args)
        args |= FIXED_FEATURES | {"additive": ADDITIVE in after}
        return ModelSettings(name="trees", hidden=after[0].hidden, args=args)

    def companions(self, model: ModelSettings, layout: Schema) -> list[ModelSettings]:
        """Under noise, hidden units learn one column's curve poorly."""
        return [ADDITIVE] if model.hidden and layout.kind == "table" else []

    def describe(
        self,
        data: DataSettings,
        outline: Schema,
        terms: Terms,
        headers: dict[str, Header],
        dispatcher: Dispatcher,
    ) -> tuple[Describe, dict[str, Profile], list[Note]]:
        buyer = next(iter(headers.values()))
        if buyer.labels == "none" and isinstance(task_of(outline), Rates):
            raise InputError(
                f"under a guarantee, {outline.task} takes the usual rate from the buyer's file, so "
                "that file needs labels; check data.label"
            )
        asked = self.profiles.question(data, outline, terms, buyer.stock)
        check_counts(outline, asked, own := ask_profiles(dispatcher, [buyer.name], asked))
        merged, findings = inquire(dispatcher, headers, asked, own[buyer.name])
        weighted = [note("weights_unused")] * outline.weighted
        return asked, {buyer.name: merged}, [*findings, note("checked_under_noise"), *weighted]

    def agreed(self, agreement: Agreement, order: Order, headers: dict[str, Header]) -> Agreement:
        each = np.mean([headers[name].rows_each for name in order.sellers])
        shared = all(headers[name].shares_with for name in order.sellers)
        sellers = min(len(order.sellers), 1.5 if shared else _FEWEST_SELLERS)
        ratio = self._noise_people(agreement.layout) * sellers * each / order.goal.budget
        return agreement.model_copy(update={"noise_ratio": float(f"{ratio:.2g}")})

    def collect_releases(
        self, plan: Plan, federation: Federation, headers: dict[str, Header]
    ) -> tuple[Arrays, list[Note]]:
        """The sellers' arrays, stacked as `Statistics.of` reads them, and the `buyer`'s totals."""
        wanted, sellers = shapes(plan.agreement.layout) | {"scale": (2,)}, plan.order.sellers
        asked = Payload.of(Summarise(agreement=plan.agreement))
        replies = federation.dispatcher.ask(dict.fromkeys(headers, asked))
        arrays = {
            part: np.stack([read_array(name, replies[name], part, shape) for name in sellers])
            for part, shape in wanted.items()
        }
        read, sigma = arrays.pop("scale").T
        if odd := list(compress(sellers, (read < 1) | (sigma <= 0))):
            raise refuse(odd[0], "its statistics cover no rows, or have no noise")
        own = {
            name: read_array(plan.buyer, replies[plan.buyer], part, wanted[part])
            for name, part in (("buyer", "totals"), ("buyer scale", "scale"))
        }
        return arrays | {"read": read, "sigma": sigma} | own, []

    def distances(self, plan: Plan, releases: Arrays, findings: list[Note]) -> Distances:
        """Each cell that stands out from the noise is one point, with its class or its knot."""
        layout, settings, found = (
            plan.agreement.layout,
            self.protection.release,
            Statistics.of(releases),
        )
        labelled, task = plan.agreement.terms.labelled, task_of(layout)

        def measure(totals: np.ndarray, sigma: float) -> Measure:
            cells = np.flatnonzero(visible(totals, sigma))
            mass = np.maximum(totals[cells, -1], 1)
            means = clip(totals[cells, :-1] / mass[:, None])
            if not labelled:
                return Measure(means, mass)
            if layout.labels:
                return Measure(np.hstack([means, means]), mass, cells)
            return Measure(np.column_stack([means, task.position(task.cells)[cells]]), mass)

        buyer = measure(releases["buyer"], releases["buyer scale"][1])
        naming = spread(buyer) + release_class("dp").hidden_spread
        named = settings.by_name and labelled and bool(layout.labels)
        sellers = list(map(measure, found.totals, found.sigma))
        landscape = Landscape(sellers, buyer, power=settings.power, naming=naming * named)
        market, notes = self._among_few(plan, landscape)
        notes += _label_findings(plan, found, releases["buyer"])
        each = [plan.parties[name].rows_each for name in plan.order.sellers]
        seen = np.minimum(np.round(found.read * each).astype(np.int64), plan.order.pilots)
        seen *= plan.search is not None
        return Distances(landscape, market, [*findings, *notes], seen)

    def algorithm(
        self, plan: Plan, federation: Federation, part: Agreement, sums: OpenSum
    ) -> Algorithm:
        portions = {
            own.model.name: _PORTIONS.get(own.model.name, 1) for own in plan.agreement.parts
        }
        share = portions[part.model.name] / sum(portions.values())
        if part.model.name == "trees":
            return NoisyBoosting(plan, federation.dispatcher, part, sums, share)
        found = Statistics.of(federation.store.arrays(RELEASES))
        return NoisyDescent(plan, federation.dispatcher, part, sums, share, found)

    def try_out(
        self, plan: Plan, federation: Federation, key: str, title: str, trials: Sequence[Trial]
    ) -> Models:
        """The buyer makes stand-ins from the statistics, each with its purchase's noise."""
        stored = federation.store.arrays(RELEASES)
        arrays = {name: own for name, own in stored.items() if not name.startswith("buyer")}
        rows = [trial.rows for trial in trials]
        if plan.order.sampled:
            arrays = _thinned(plan, Statistics.of(stored))
            rows = [plan.order.goal.budget * trial.mixture for trial in trials]
        simulation = self._simulation(plan, trials, rows)
        return Models(lambda _: arrays, 0, [None] * len(trials), [False] * len(trials), simulation)

    def play(
        self, plan: Plan, federation: Federation, key: str, request: Play, casts: Casts
    ) -> dict[str, Played]:
        """A real training would use up the people whom it reads. Wide rows have no products.

        The buyer's entry holds only what its release shows of a model of full size.
        """
        from marketplace.learning.private.play import Understudy  # It loads scikit-learn.

        stored = federation.store.arrays(RELEASES)
        if (whole := Statistics.of(stored)).products is None:
            return {}
        understudy, found = Understudy(request, whole, Statistics.of(_thinned(plan, whole))), {}
        with federation.step("Sellers play the buyer"):
            for name, (sample, *larger) in casts.items():
                rows = [plan.order.goal.budget * sample.mixture, *(own.rows for own in larger)]
                asked = self._simulation(plan, [sample, *larger], rows)
                found[name] = understudy.play(plan.order.sellers.index(name), asked)
            largest = next(iter(casts.values()))[-1]
            buyer = Statistics(stored["buyer"][None], None, *stored["buyer scale"][:, None])
            asked = self._simulation(plan, [largest], [largest.rows])
        return found | {plan.buyer: understudy.sit_in(buyer, asked)}

    def _simulation(
        self, plan: Plan, trials: Sequence[Trial], rows: list[np.ndarray]
    ) -> Simulation:
        """Each trial stands for a purchase of its `rows` (sellers,)."""
        people, sums = list(map(plan.people, rows)), sums_for(plan)
        precision = self._budget * training_share(plan.agreement.terms)
        variances = [sums.variance(list(compress(plan.order.sellers, own))) for own in people]
        return Simulation(
            people=[own.tolist() for own in people],
            noises=(2 * np.sqrt(np.array(variances) / precision) / np.sum(people, axis=1)).tolist(),
            seeds=[trial.seed for trial in trials],
        )

    def summary(self, plan: Plan) -> Privacy:
        guarantee = self.protection.guarantee
        assert guarantee is not None
        sharing = [name for name, own in plan.parties.items() if own.shares_with]
        return Privacy(
            release="dp",
            covers="everything",
            secure_sum=self.protection.secure_sum,
            noise_ratio=plan.agreement.noise_ratio,
            shared_noise=sharing or None,
            **dict(guarantee),
        )

    @property
    def _budget(self) -> float:
        assert self.protection.guarantee is not None
        return budget_of(self.protection.guarantee)

    def _noise_people(self, layout: Schema) -> float:
        """The people at whom one seller's noise is about as large as the sample's own error."""
        return _NOISE_FACTOR * fixed_width(layout) * 4 / self._budget

    def _among_few(self, plan: Plan, landscape: Landscape) -> tuple[Market, list[Note]]:
        """A simulated trial needs no second seller to hide among, and may exceed a whole pilot."""
        order = plan.order
        pilots = order.pilots if order.sampled else order.stock
        market = replace(self.market(plan, landscape, pilots), largest_trial_share=1)
        if plan.search is None or sums_for(plan).shares_noise(order.sellers):
            return market, []
        size = typical_size(market, order.goal)
        people = plan.people(np.round(size * market.even)).sum()
        cost = self._noise_people(plan.agreement.layout) / training_share(plan.agreement.terms)
        usual = few_sellers(market, size, max(int(_BEARABLE * people / cost), _FEWEST_SELLERS))
        market = replace(market, least_share=min(cost / people, _SLIVER / usual.sum()))
        if usual.all():
            return market, []
        return replace(market, usual=usual), [note("few_sellers", compress(order.sellers, usual))]


def _thinned(plan: Plan, whole: Statistics) -> Arrays:
    seeds = [plan.parties[name].sample_seed for name in plan.order.sellers]
    return whole.thinned(plan.people(plan.order.pilots), seeds)


def _label_findings(plan: Plan, found: Statistics, buyer: np.ndarray) -> Iterator[Note]:
    """Noisy counts show how many rows have one of the study's labels, and noisy means a swap."""
    labels, terms = plan.agreement.layout.labels, plan.agreement.terms
    if not (labels and terms.labelled):
        return
    for name, totals, sigma in zip(plan.order.sellers, found.totals, found.sigma, strict=True):
        yield from swap_findings(name, totals, sigma, buyer, labels)
    most = found.totals[..., -1].sum(axis=1) + _SURE * found.sigma * np.sqrt(len(labels))
    # With dates, the counts lack the later rows too.
    if terms.period is None and (
        apart := list(compress(plan.order.sellers, most < found.read / 2))
    ):
        yield note("few_known_labels", apart)
