"""What a regime decides: what may be asked of whom, and how models come from the answers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

from marketplace.config.settings import ModelSettings, Protection, Settings
from marketplace.errors import InputError
from marketplace.federation.messages import Agreement, Arrays, Header, ReleaseRequest
from marketplace.federation.profile import Profile
from marketplace.federation.replies import refuse
from marketplace.notes import Note, note
from marketplace.privacy.releases import get_release
from marketplace.schema import ALL_TEXT_WIDTHS, Schema
from marketplace.selection.trial import Trial
from marketplace.study.distances import Distances
from marketplace.study.federation import Federation
from marketplace.study.layout.outline import outline
from marketplace.study.layout.profiles import ExactProfiles, NoisyProfiles
from marketplace.study.plan import Plan
from marketplace.study.result import Privacy
from marketplace.study.training.loop import Algorithm, Models, train
from marketplace.study.training.sums import OpenSum, SecureSum
from marketplace.tasks import PrivateTask, task_of


class Regime(ABC):
    usual_pilot = 1_000  # rows of each seller
    text_widths = ALL_TEXT_WIDTHS  # the features of all hashed text together
    spends = False  # whether the parties pay epsilon, and so need ledgers that outlive the study
    trains_once = False  # whether formal training uses up what another purchase would need

    def __init__(self, protection: Protection) -> None:
        self.protection, self.release = protection, get_release(protection.release)
        self.profiles = NoisyProfiles() if self.release.private else ExactProfiles()

    # These serve the planning.

    def check(self, settings: Settings) -> None:
        """Refuse the settings that it rules out. This needs no data."""
        self.release.check_data(settings.data)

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
        if self.spends and (layout.weighted or not isinstance(task_of(layout), PrivateTask)):
            asked = "data.weight" if layout.weighted else layout.task
            raise InputError(
                f"privacy.epsilon and release=dp do not cover {asked}; use the default release, "
                "without privacy.epsilon"
            )

    def model(self, wanted: ModelSettings) -> ModelSettings:
        """What the buyer's choice of model comes to."""
        return wanted

    def uncovered(self, model: ModelSettings) -> str | None:
        """The setting that does not cover this model, for which `model=auto` leaves it out."""
        return None

    def own_training(self) -> tuple[str, int] | None:
        """The name and the usual rounds of its own way of training, if it allows no other."""
        return None

    def outline(self, settings: Settings, headers: list[Header]) -> Schema:
        """The schema without its statistics. The buyer's header comes first."""
        windows = self.profiles.windows(settings.data, headers)
        return outline(settings, headers, self.text_widths, windows)

    def described(self, parties: list[str]) -> list[str]:
        """Those whose profiles give the schema its statistics. The buyer comes first."""
        return parties

    @abstractmethod
    def data_notes(self, release: ReleaseRequest, profiles: dict[str, Profile]) -> Iterator[Note]:
        """What the data check finds in the profiles, or cannot."""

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
    def algorithm(self, plan: Plan, federation: Federation, part: Agreement) -> Algorithm:
        """How one of the study's models is trained."""

    def train(
        self, plan: Plan, federation: Federation, key: str, title: str, trials: Sequence[Trial]
    ) -> Models:
        parts = plan.agreement.parts
        algorithms = {part.model.name: self.algorithm(plan, federation, part) for part in parts}
        return train(federation, algorithms, key, title, trials)

    def try_out(
        self, plan: Plan, federation: Federation, key: str, title: str, trials: Sequence[Trial]
    ) -> Models:
        """The models by which the buyer judges purchases that it has not made."""
        return self.train(plan, federation, key, title, trials)

    def sums(self, plan: Plan) -> OpenSum:
        keys = {name: own.sum_key for name, own in plan.parties.items() if own.sum_key}
        return SecureSum(keys) if self.protection.secure_sum else OpenSum()

    @abstractmethod
    def summary(self) -> Privacy:
        """For result.json."""
