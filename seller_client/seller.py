from collections.abc import Iterable
from pathlib import Path

import numpy as np

from marketplace.data.table import TableData
from marketplace.errors import InputError, RefusalError, broken
from marketplace.federation.messages import (
    Agreement,
    Appraise,
    Arrays,
    Browse,
    Done,
    Header,
    Hello,
    Masking,
    Payload,
    ReleaseRequest,
    Sample,
    Settle,
    Sum,
    Train,
)
from marketplace.federation.private import Gradient, Inquire, LeafSums, Step, Summarise
from marketplace.federation.profile import Terms
from marketplace.federation.requests import Request
from marketplace.files import write_whole
from marketplace.learning.learners import Learner
from marketplace.learning.summing import SummingLearner
from marketplace.party.consent import ask_consent, check_consent
from marketplace.party.masks import Masks
from marketplace.party.officer import privacy_page
from marketplace.party.policy import Policy
from marketplace.party.worker import Worker, terms_of
from marketplace.sales import record_sales
from seller_client.controls import Controls
from seller_client.home_check import check_at_home
from seller_client.listing import listing
from seller_client.noisy import NoisyAnswers
from seller_client.sampler import RowSampler
from seller_client.scores import appraise
from seller_client.steps import local_steps
from seller_client.tallies import Tallies


def _bought(samples: Iterable[Sample]) -> int:
    """The most rows that one of them takes from beyond the pilot."""
    return max((sample.rows for sample in samples if sample.source != "pilot"), default=0)


class Seller(Worker):
    role = "seller"

    def __init__(self, name: str, path: Path, policy: Policy, state: Path) -> None:
        super().__init__(name, path, policy, state)
        if isinstance(self.data, TableData):
            self.data.may_lack_columns = True
        self.masks = Masks(self.ledger, policy)
        self.sampler = RowSampler(self.data, self.offered, self.ledger, policy)
        self.tallies = Tallies(self.sampler, policy, self.masks)
        self.noisy = NoisyAnswers(self.owner, self.masks)
        dates = self.data.date_columns if isinstance(self.data, TableData) else []
        self._columns = list(dict.fromkeys([*self.data.columns, *dates]))

    def shareable_rows(self, order: np.ndarray) -> np.ndarray:
        """Every study draws from the same `max_rows` rows, so the limit holds across studies."""
        if self.data.labels is None:
            where = f"a column '{self.reading.label or 'label'}' (data.label= names another)"
            forms = {"table": where}.get(self.data.kind, "an array y, or a folder for each class")
            raise InputError(f"{self.data.path} has no labels; a seller needs {forms}")
        return order[: self.policy.max_rows]

    def pilot(self, terms: Terms) -> int:
        """Every use of the rows asks for this, so it is where the owner's consent is checked."""
        return min(terms.pilot, self._consented(terms), self.policy.max_pilot or terms.pilot)

    def learner(self, agreement: Agreement) -> Learner:
        """It refuses a model that the owner has not agreed to."""
        self.policy.check_model(agreement.model)
        self._consented(agreement.terms, agreement.model.listed_as)
        return super().learner(agreement)

    def _consented(self, terms: Terms, model: str | None = None, bought: int = 0) -> int:
        """The largest pilot that the owner has agreed to."""
        most = len(self.offered)
        if not self.policy.selective(exact=terms.guarantee is None):
            return most
        approved = check_consent(self.state, self.policy, terms, self._columns, model, bought)
        return min(approved or most, most)

    def _check_training(self, terms: Terms, bought: int, masking: Masking | None) -> None:
        """Hold the platform to what it said when the study began."""
        self._consented(terms, bought=bought)
        self.regime(terms).check_masking(masking)

    def handle(self, request: Request, arrays: Arrays) -> Payload:
        if terms := terms_of(request):
            self.regime(terms).admit(request.kind)
        return super().handle(request, arrays)

    def check(self, request: ReleaseRequest) -> None:
        super().check(request)
        spared = self.data.outside(request.terms.period)[self.offered[: self.pilot(request.terms)]]
        if not spared.all() and spared.sum() < self.policy.min_rows:
            raise broken(
                "min_rows",
                f"under {self.policy.min_rows} rows of its pilot lie outside the later dates that "
                "judge a model; if the model is for the same period, set data.time=none",
            )

    def greet(self, hello: Hello) -> Header:
        policy, most = self.policy, self.policy.max_pilot
        if hello.purpose is not None:
            policy.check_buyer(hello.purpose.buyer)
        header = self.header(hello)  # The owner is not asked about what the policy forbids.
        header = self.regime(hello).join(hello, header)
        if hello.purpose is not None or policy.selective(exact=hello.guarantee is None):
            consent = ask_consent(self.state, policy, hello, len(self.offered), self._columns)
            if policy.asks_owner(consent.purpose.buyer, consent.exact):
                most = consent.purpose.pilot
        return header.model_copy(update={"price": policy.price, "max_pilot": most})

    def serve(self, request: Request, arrays: Arrays) -> Payload:
        match request:
            case Browse(buyer=buyer):
                return Payload.of(listing(self.owner, buyer))
            case Train():
                return self._train(request, arrays)
            case Sum():
                return self._sum(request, arrays)
            case Inquire(terms=terms):
                self.masks.check_keys(request.keys)
                reply = self.noisy.inquiry(request, self.pilot(terms))
                if request.buyer is not None:
                    check_at_home(self.name, self.owner, *request.buyer, self.folder(terms))
                return reply
            case Summarise(agreement=agreement):
                self.check_encoders(agreement.layout)
                return self.noisy.statistics(request, self.pilot(agreement.terms))
            case Gradient():
                return self.noisy.gradient(request, arrays, self._noisy_learner(request))
            case LeafSums():
                return self.noisy.leaves(request, arrays, self._noisy_learner(request))
            case Appraise(release=release):
                self.check(release)
                appraise(self, release, arrays)
            case Settle():
                self._settle(request)
            case _:
                raise RefusalError(f"a seller does not answer '{request.kind}'")
        return Payload.of(Done())

    def _settle(self, request: Settle) -> None:
        folder = self.folder(request.terms)
        record_sales(self.state, [sale for sale in request.sales if sale.seller == self.name])
        write_whole(folder / "statement.json", request.statement.model_dump_json(indent=2))
        write_whole(folder / "privacy.html", privacy_page(self.state, self.name, self.policy))
        Controls(folder).discard()
        self.masks.forget(request.terms.study)
        self.ledger.forget(f"answer/{request.terms.study}/")

    def _noisy_learner(self, request: Step) -> Learner:
        self.policy.check_rows(request.rows)
        self._check_training(request.agreement.terms, request.rows, request.masking)
        if not (
            request.agreement.model.on_fixed_features or request.agreement.model.name == "trees"
        ):
            raise RefusalError("a guarantee covers only its own network, and trees")
        return self.learner(request.agreement)

    def _sum(self, request: Sum, arrays: Arrays) -> Payload:
        agreement, samples = request.agreement, [job.sample for job in request.jobs]
        self._check_training(agreement.terms, _bought(samples), request.masking)
        if not isinstance(learner := self.learner(agreement), SummingLearner):
            raise RefusalError(f"model={agreement.model.name} is not trained from sums")
        return self.tallies.answer(learner, request, arrays, self.pilot(agreement.terms))

    def _train(self, request: Train, arrays: Arrays) -> Payload:
        agreement, jobs = request.agreement, request.jobs
        for job in jobs:
            self.policy.check_update(job.rows)
        learner = self.learner(agreement)
        self._check_training(agreement.terms, _bought(jobs), request.masking)
        drawn = self.sampler.take(agreement, jobs, self.pilot(agreement.terms))
        for job, sample in zip(jobs, drawn.samples, strict=True):  # as far as they are touched
            self.policy.check_update(min(len(sample), job.steps * agreement.sgd.batch_size))
        controls = Controls(self.folder(agreement.terms))
        return local_steps(
            request, arrays, learner, drawn, controls, self.masks, self.sampler.guard
        )
