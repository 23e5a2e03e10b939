"""The paper's setting: models are trained on the rows as they are."""

from collections.abc import Iterator

import numpy as np

from marketplace.check.columns import Comparison
from marketplace.check.vocabulary import vocabulary_notes
from marketplace.config.settings import DataSettings, ModelSettings
from marketplace.federation.dispatcher import Dispatcher
from marketplace.federation.messages import (
    Agreement,
    Appraise,
    Arrays,
    Header,
    Payload,
    ReleaseRequest,
)
from marketplace.federation.profile import Describe, Profile, Terms
from marketplace.federation.replies import read_array, refuse
from marketplace.learning.learners import agreed_learner
from marketplace.learning.summing import SummingLearner
from marketplace.notes import Note, note
from marketplace.ot.demand import demand
from marketplace.ot.distance import Landscape
from marketplace.ot.groups import coarsen
from marketplace.ot.measure import UNNAMED, Measure
from marketplace.ot.names import spread
from marketplace.schema import Schema
from marketplace.study.distances import Distances
from marketplace.study.federation import Federation
from marketplace.study.layout.discreet import without_figures
from marketplace.study.layout.profiles import check_counts
from marketplace.study.plan import Plan
from marketplace.study.regime.base import Regime, ask_profiles
from marketplace.study.regime.cheating import cheating_notes, checks_for
from marketplace.study.regime.labels import swap_notes
from marketplace.study.result import Privacy
from marketplace.study.training.averaging import Averaging
from marketplace.study.training.loop import Algorithm
from marketplace.study.training.summing import Summing
from marketplace.study.training.sums import OpenSum

# A selector solves about a thousand transport problems, so it merges releases to this size.
_SELLER_POINTS, _BUYER_POINTS = 1_000, 200
_FEWEST_POINTS = 15  # of one seller, however many sellers share the points
_APPRAISAL = "appraisal"


class Exact(Regime):
    def describe(
        self,
        data: DataSettings,
        outline: Schema,
        terms: Terms,
        headers: dict[str, Header],
        dispatcher: Dispatcher,
    ) -> tuple[Describe, dict[str, Profile], list[Note]]:
        asked = self.profiles.question(data, outline, terms, max(h.stock for h in headers.values()))
        profiles = ask_profiles(dispatcher, list(headers), asked)
        check_counts(outline, asked, profiles)
        sampled = [n for n, own in headers.items() if (own.free_rows or own.stock) < own.stock]
        findings = list(self._findings(outline, asked, profiles))
        return asked, without_figures(profiles, sampled), findings

    def _findings(
        self, outline: Schema, asked: Describe, profiles: dict[str, Profile]
    ) -> Iterator[Note]:
        yield from Comparison(asked, profiles).findings()
        yield from vocabulary_notes(profiles)

    def privacy_notes(self, headers: dict[str, Header], agreement: Agreement) -> Iterator[Note]:
        yield from super().privacy_notes(headers, agreement)
        if self.release.warning:
            yield note("release_warning", text=self.release.warning)

    def collect_releases(
        self, plan: Plan, federation: Federation, headers: dict[str, Header]
    ) -> tuple[Arrays, list[Note]]:
        """Weighted points, with which the checks against cheating travel."""
        layout, named, arrays = plan.release.layout, self._names_classes(plan), {}
        width = self.release.width(layout, plan.release.terms.labelled) + named
        checks = checks_for(headers, buys=plan.command != "value")
        asked = {
            name: plan.release.model_copy(update={"checks": checks.get(name)}) for name in headers
        }
        replies = federation.dispatcher.ask({name: Payload.of(own) for name, own in asked.items()})
        for name, payload in replies.items():
            points = read_array(name, payload, "points", (None, width))
            mass = read_array(name, payload, "mass", (len(points),))
            most = self.release.most_points(layout, headers[name].stock)
            if not 0 < len(points) <= most or (mass <= 0).any():
                raise refuse(name, "its release has too many points, or points without mass")
            if named and not np.isin(points[:, -1], np.arange(UNNAMED, len(layout.labels))).all():
                raise refuse(name, "its release names a class that the study does not have")
            arrays[f"points/{name}"], arrays[f"mass/{name}"] = points, mass
        return arrays, list(cheating_notes(headers, replies))

    def distances(self, plan: Plan, releases: Arrays, findings: list[Note]) -> Distances:
        order, settings, naming = plan.order, self.protection.release, 0.0
        released = {
            n: Measure(releases[f"points/{n}"], releases[f"mass/{n}"]) for n in plan.parties
        }
        if self._names_classes(plan):
            released = {name: measure.unpacked() for name, measure in released.items()}
            hidden = (1 - settings.t) ** 2 * self.release.hidden_spread
            naming = spread(released[plan.buyer]) + hidden
        sellers, buyer = [released[name] for name in order.sellers], released[plan.buyer]
        costs = settings.t, settings.power, naming
        searched = landscape = Landscape(sellers, buyer, *costs)
        if plan.search is not None:
            each = max(_SELLER_POINTS // len(sellers), _FEWEST_POINTS)
            coarse = [coarsen(own, each) for own in sellers]
            searched = Landscape(coarse, coarsen(buyer, _BUYER_POINTS), *costs)
        return Distances(
            landscape,
            self.market(plan, searched, order.pilots),
            [*findings, *self._label_notes(plan.release, released)],
            self._seen(plan),
            demand(sellers[0], buyer) if order.source == "best" else None,
        )

    def appraise(self, plan: Plan, federation: Federation, distances: Distances) -> None:
        """Each seller gets the gradients of its own points, at the even split."""
        if plan.command == "train" or federation.store.has(_APPRAISAL):
            return
        request = Appraise(release=plan.release)
        wanted = {} if distances.demand is None else {"demand": distances.demand}
        gradients = distances.landscape.point_gradients(distances.market.even)
        payloads = [Payload.of(request, gradients=own, **wanted) for own in gradients]
        federation.dispatcher.ask(dict(zip(plan.order.sellers, payloads, strict=True)))
        federation.store.put(_APPRAISAL, True, exchanges=1)

    def algorithm(
        self, plan: Plan, federation: Federation, part: Agreement, sums: OpenSum
    ) -> Algorithm:
        if isinstance(learner := agreed_learner(part), SummingLearner):
            return Summing(plan, federation.dispatcher, part, learner, sums)
        return Averaging(plan, federation.dispatcher, part, learner, sums)

    def summary(self, plan: Plan) -> Privacy:
        models = [part.model.name for part in plan.agreement.parts if plan.command != "value"]
        return Privacy(
            release=self.protection.release.name,
            secure_sum=self.protection.secure_sum,
            histograms="trees" in models,
            **self.release.parameters(),
        )

    def _seen(self, plan: Plan) -> np.ndarray:
        parties = [plan.parties[name] for name in plan.order.sellers]
        lent = [plan.search is not None or own.free_rows is None for own in parties]
        return np.maximum(plan.order.pilots * lent, [own.seen for own in parties])

    def _names_classes(self, plan: Plan) -> bool:
        return self.release.names_classes(plan.release.layout, plan.release.terms.labelled)

    def _label_notes(self, request: ReleaseRequest, released: dict[str, Measure]) -> list[Note]:
        return swap_notes(request, released)


class NoisyRelease(Exact):
    """The profiles and the releases are differentially private, and the training is not."""

    spends = True

    def uncovered(self, model: ModelSettings) -> str | None:
        return None if model.learner == "network" else f"release={self.protection.release.name}"

    def _findings(
        self, outline: Schema, asked: Describe, profiles: dict[str, Profile]
    ) -> Iterator[Note]:
        name = self.protection.release.name
        if outline.kind == "images":
            yield note("images_unchecked", release=name)
        else:
            yield from Comparison(asked, profiles).rough_findings()
            yield note("roughly_checked", release=name, units=asked.moments != "none")

    def privacy_notes(self, headers: dict[str, Header], agreement: Agreement) -> Iterator[Note]:
        yield from super().privacy_notes(headers, agreement)
        if agreement.model.name == "trees":
            yield note("exact_histograms")

    def _label_notes(self, request: ReleaseRequest, released: dict[str, Measure]) -> list[Note]:
        return []
