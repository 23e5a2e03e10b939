"""`privacy.epsilon`: noisy statistics once, trials that ask no seller, and one noisy training."""

from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np

from marketplace.config.limits import MOST_PRIVATE_ROUNDS
from marketplace.config.settings import FIXED_FEATURES, USUAL_STRATEGY, ModelSettings, Settings
from marketplace.errors import InputError
from marketplace.federation.messages import (
    Agreement,
    Arrays,
    Header,
    Payload,
    ReleaseRequest,
    Simulation,
)
from marketplace.federation.private import Summarise, Summarised
from marketplace.federation.profile import Profile
from marketplace.federation.replies import read_array, read_body, refuse
from marketplace.learning.private.statistics import Statistics, shapes, visible
from marketplace.notes import Note, note
from marketplace.ot.distance import Landscape
from marketplace.ot.measure import Measure
from marketplace.ot.names import spread
from marketplace.privacy.mechanisms import clip
from marketplace.privacy.releases import release_class
from marketplace.selection.market import Market
from marketplace.selection.trial import Trial
from marketplace.study.distances import Distances
from marketplace.study.federation import Federation
from marketplace.study.plan import Plan
from marketplace.study.regime.base import Regime
from marketplace.study.result import Privacy
from marketplace.study.store import RELEASES
from marketplace.study.training.descent import NoisyDescent
from marketplace.study.training.loop import Algorithm, Models
from marketplace.tasks import private_task

_SURE = 3  # standard deviations of the noise


class Private(Regime):
    """One guarantee covers all that a seller sends. The release is only the buyer's."""

    usual_pilot = 50_000  # Noisy statistics need all the rows that they can get.
    text_widths = 1_024  # Each feature adds noise.
    spends = trains_once = True

    def check(self, settings: Settings) -> None:
        super().check(settings)
        if settings.model.name not in ("auto", "linear"):
            raise InputError(
                f"privacy.epsilon does not cover model={settings.model.name}; it covers "
                "model=linear, on a table's columns, on fixed features of images, or on "
                "features=encoder"
            )
        if settings.strategy.name != USUAL_STRATEGY:
            raise InputError(
                f"privacy.epsilon trains by its own gradient descent, so strategy="
                f"{settings.strategy.name} does not apply; leave it out"
            )
        if settings.data.scaling == "none":
            raise InputError(
                "privacy.epsilon clips scaled rows, so it cannot use data.scaling=none"
            )
        if (settings.training.rounds or 0) > MOST_PRIVATE_ROUNDS:
            raise InputError(
                f"training.rounds is beyond the limit of {MOST_PRIVATE_ROUNDS:,} under "
                "privacy.epsilon"
            )

    def check_parties(self, headers: dict[str, Header]) -> None:
        if next(iter(headers.values())).labels == "none":
            raise InputError(
                "privacy.epsilon takes the classes and the scales from the buyer's file, so that "
                "file needs labels; check data.label, or use release=dp"
            )
        super().check_parties(headers)

    def model(self, wanted: ModelSettings) -> ModelSettings:
        return ModelSettings(name="linear", args=FIXED_FEATURES)

    def own_training(self) -> tuple[str, int]:
        return "private", 100

    def described(self, parties: list[str]) -> list[str]:
        """The schema then costs the sellers nothing."""
        return parties[:1]

    def data_notes(self, release: ReleaseRequest, profiles: dict[str, Profile]) -> Iterator[Note]:
        yield note("unchecked")

    def collect_releases(
        self, plan: Plan, federation: Federation, headers: dict[str, Header]
    ) -> tuple[Arrays, list[Note]]:
        """The sellers' arrays, stacked as `Statistics.of` reads them, and the `buyer`'s totals."""
        wanted, sellers, sums = shapes(plan.agreement.layout), plan.order.sellers, self.sums(plan)
        asked = {
            n: Summarise(agreement=plan.agreement, keys=sums.keys(n, sellers)) for n in headers
        }
        replies = federation.dispatcher.ask({name: Payload.of(own) for name, own in asked.items()})
        read = [read_body(name, replies[name], Summarised).rows for name in sellers]
        if beyond := list(compress(sellers, read > plan.order.stock)):
            raise refuse(beyond[0], "its statistics cover more rows than it has")
        arrays = {
            part: np.stack([read_array(name, replies[name], part, shape) for name in sellers])
            for part, shape in wanted.items()
        }
        own = read_array(plan.buyer, replies[plan.buyer], "totals", wanted["totals"])
        return arrays | {"read": np.array(read), "buyer": own}, []

    def distances(self, plan: Plan, releases: Arrays, findings: list[Note]) -> Distances:
        """Each cell that stands out from the noise is one point, with its class or its knot."""
        layout, order, settings = plan.agreement.layout, plan.order, self.protection.release
        found = Statistics.of(releases, plan.agreement)

        def measure(totals: np.ndarray, sigma: float) -> Measure:
            cells = np.flatnonzero(visible(totals, sigma))
            mass = np.maximum(totals[cells, -1], 1)
            means = clip(totals[cells, :-1] / mass[:, None])
            if layout.labels:
                return Measure(np.hstack([means, means]), mass, cells)
            return Measure(np.column_stack([means, private_task(layout).cells[cells]]), mass)

        buyer = measure(releases["buyer"], found.sigma * self.release.private)
        naming = spread(buyer) + release_class("dp").hidden_spread
        named = settings.by_name and bool(layout.labels)
        sellers = [measure(own, found.sigma) for own in found.totals]
        landscape = Landscape(sellers, buyer, power=settings.power, naming=naming * named)
        # A simulated trial may be of any size.
        market = Market(landscape, order.stock, order.stock, order.min_rows, order.prices)
        return Distances(landscape, market, [*findings, *_foreign_labels(plan, found)])

    def algorithm(self, plan: Plan, federation: Federation, part: Agreement) -> Algorithm:
        found = Statistics.of(federation.store.arrays(RELEASES), part)
        return NoisyDescent(plan, federation.dispatcher, found, self.sums(plan))

    def try_out(
        self, plan: Plan, federation: Federation, key: str, title: str, trials: Sequence[Trial]
    ) -> Models:
        """The buyer makes stand-ins from the sellers' statistics."""
        arrays = {k: v for k, v in federation.store.arrays(RELEASES).items() if k != "buyer"}
        rows, seeds = [trial.rows.tolist() for trial in trials], [trial.seed for trial in trials]
        simulation = Simulation(rows=rows, seeds=seeds, rounds=plan.training.rounds)
        return Models(lambda _: arrays, 0, [None] * len(rows), [False] * len(rows), simulation)

    def summary(self) -> Privacy:
        guarantee, secure_sum = self.protection.guarantee, self.protection.secure_sum
        assert guarantee is not None
        return Privacy(release="dp", covers="everything", secure_sum=secure_sum, **dict(guarantee))


def _foreign_labels(plan: Plan, found: Statistics) -> Iterator[Note]:
    """Sellers name no labels, but their noisy counts show how many rows have one of the buyer's."""
    dated = plan.agreement.terms.period is not None  # The counts then lack the later rows too.
    if (classes := len(plan.agreement.layout.labels)) and not dated:
        most = found.totals[..., -1].sum(axis=1) + _SURE * found.sigma * np.sqrt(classes)
        if apart := list(compress(plan.order.sellers, most < found.read / 2)):
            yield note("few_known_labels", apart)
