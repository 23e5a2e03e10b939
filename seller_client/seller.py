import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from marketplace.data.reader import read
from marketplace.data.table import TableData
from marketplace.errors import InputError, RefusalError, RuleError, broken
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
    Play,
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
from marketplace.lineup.rules import Rule, with_rules
from marketplace.party.consent import ask_consent, check_consent, check_gift, requests
from marketplace.party.masks import Masks
from marketplace.party.officer import privacy_page
from marketplace.party.owner import Owner
from marketplace.party.policy import Policy
from marketplace.party.worker import Worker, log, terms_of
from marketplace.sales import Sale, record_sales
from marketplace.schema import fold
from marketplace.seeds import key_of
from seller_client import lining_up
from seller_client.controls import Controls
from seller_client.home_check import check_at_home
from seller_client.listing import listing
from seller_client.noisy import NoisyAnswers
from seller_client.play import play
from seller_client.sampler import RowSampler
from seller_client.scores import appraise
from seller_client.steps import local_steps
from seller_client.tallies import Tallies


class Seller(Worker):
    role = "seller"

    def __init__(self, name: str, path: Path, policy: Policy, state: Path) -> None:
        super().__init__(name, path, policy, state)
        self.masks, self._filed = Masks(self.ledger, policy), self.reading
        self._rules: list[Rule] = []  # beyond the policy's, by which `data` was read
        self._take_stock()

    def _take_stock(self) -> None:
        if isinstance(self.data, TableData):
            self.data.may_lack_columns = True
        self.holdings, self.sampler = self.owner.holdings, RowSampler(self.owner)
        self.tallies = Tallies(self.sampler, self.policy, self.masks)
        self.noisy = NoisyAnswers(self.owner, self.masks)
        dates = self.data.date_columns if isinstance(self.data, TableData) else []
        self._columns = list(map(self.reading.in_file, dict.fromkeys([*self.data.columns, *dates])))

    def _read_by(self, rules: list[Rule]) -> None:
        """Read the file again, if the owner has confirmed other rules for this buyer."""
        if rules == self._rules:
            return
        try:
            data = read(self.data.path, reading := with_rules(self._filed, rules))
        except InputError as error:
            log.error("%s. `fedmarket withdraw` takes back the rules for a buyer", error)
            raise RuleError("the rules that its owner confirmed do not fit its file") from None
        self.usable = self.offered = data.order(self.name)[: self.policy.max_rows]
        self.data, self.reading, self._rules = data, reading, rules
        self.policy = self.policy.model_copy(update={"reading": reading})
        scope = key_of([rule.text for rule in rules])[:16] if rules else ""
        self.owner = Owner(data, self.offered, self.policy, self.ledger, scope)
        self._take_stock()

    def _line_up(self, request: Request) -> None:
        if isinstance(request, Browse):
            self._read_by(lining_up.confirmed(self.state, request.buyer))
        elif isinstance(request, Hello) and request.purpose and request.dictionary:
            self.policy.check_buyer(buyer := request.purpose.buyer)
            self._read_by(rules := lining_up.confirmed(self.state, buyer))
            lining_up.pin(self.ledger, request.study, rules)
            # Without a kit, whoever runs the study holds all the files, and sees the data check.
            if isinstance(self.data, TableData) and (self.key or not self.policy.open):
                lining_up.compare(self.state, buyer, request.dictionary, self.data, self.reading)
        elif terms := terms_of(request):
            self._read_by(lining_up.pinned(self.ledger, terms.study))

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

    def _beyond_pilot(self, terms: Terms, samples: Sequence[Sample]) -> int:
        """The most rows that one of them takes which are neither lent nor the buyer's already."""
        if not (rows := [sample.rows for sample in samples if sample.source != "pilot"]):
            return 0
        owned = len(self.holdings.owned(terms.study))
        sold = [own.rows - owned for own in samples if own.source in ("stock", "best")]
        self._check_price(terms, max(sold, default=0))
        for sample in samples:
            if sample.source == "rehearsal" and sample.rows > (self.policy.max_pilot or math.inf):
                raise broken("max_pilot", f"it lends {self.policy.max_pilot} rows for a rehearsal")
        return max(max(rows) - owned, 0)

    def _check_price(self, terms: Terms, rows: int) -> None:
        if rows > 0 and self.policy.is_gift(None):
            check_gift(self.state, self.policy, terms, rows)

    def _check_training(self, terms: Terms, bought: int, masking: Masking | None) -> None:
        """Hold the platform to what it said when the study began."""
        self._consented(terms, bought=bought)
        self.regime(terms).check_masking(masking)

    def handle(self, request: Request, arrays: Arrays) -> Payload:
        self._line_up(request)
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
            self.holdings.introduce(hello.study, hello.purpose.buyer)
        header = self.header(hello)  # The owner is not asked about what the policy forbids.
        header, exact = self.regime(hello).join(hello, header), hello.guarantee is None
        limits = [len(self.offered), policy.max_pilot]
        if hello.purpose is not None or policy.selective(exact):
            consent = ask_consent(self.state, policy, hello, len(self.offered), self._columns)
            if policy.asks_owner(consent.purpose.buyer, exact):
                most = consent.purpose.pilot
            if policy.selective(exact) and hello.purpose:
                limits.append(hello.purpose.budget)
        found = {
            "price": policy.price,
            "max_pilot": most,
            "rehearsal_rows": min(filter(None, limits)),
        }
        return header.model_copy(update=found)

    def check_sale(self, sale: Sale) -> None:
        super().check_sale(sale)
        if fold(sale.buyer) != self.holdings.buyer(sale.study):
            raise RefusalError("the sale names another buyer than the study did")
        agreed = {own.purpose.price or 0 for own in requests(self.state, sale.study)}
        if self.policy.price not in (None, sale.price) or (sale.price or 0) not in agreed:
            raise RefusalError("the sale names another price than the study did")

    def serve(self, request: Request, arrays: Arrays) -> Payload:
        match request:
            case Browse(buyer=buyer):
                return Payload.of(listing(self.owner, buyer, self.dictionary()))
            case Train():
                return self._train(request, arrays)
            case Sum():
                return self._sum(request, arrays)
            case Play(agreement=agreement):
                self._consented(agreement.terms)
                rows, models = self.offered[: self.policy.max_pilot], self.models(agreement, arrays)
                return Payload.of(play(request, models, self.data, rows, self.holdings.groups))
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
        terms, folder = request.terms, self.folder(request.terms)
        if paid := request.statement.rows:
            rows = self.regime(terms).bought(request.sample, partial(self.sampler.bought, terms))
            self.holdings.record(terms.study, rows, paid)
        record_sales(self.state, [sale for sale in request.sales if sale.seller == self.name])
        write_whole(folder / "statement.json", request.statement.model_dump_json(indent=2))
        write_whole(folder / "privacy.html", privacy_page(self.state, self.name, self.policy))
        Controls(folder).discard()
        self.masks.forget(request.terms.study)
        self.ledger.forget(f"answer/{request.terms.study}/")

    def _noisy_learner(self, request: Step) -> Learner:
        self.policy.check_rows(request.rows)
        self._check_price(request.agreement.terms, request.rows)
        self._check_training(request.agreement.terms, request.rows, request.masking)
        if not (
            request.agreement.model.on_fixed_features or request.agreement.model.name == "trees"
        ):
            raise RefusalError("a guarantee covers only its own network, and trees")
        return self.learner(request.agreement)

    def _sum(self, request: Sum, arrays: Arrays) -> Payload:
        agreement, samples = request.agreement, [job.sample for job in request.jobs]
        self._check_training(
            agreement.terms, self._beyond_pilot(agreement.terms, samples), request.masking
        )
        if not isinstance(learner := self.learner(agreement), SummingLearner):
            raise RefusalError(f"model={agreement.model.name} is not trained from sums")
        return self.tallies.answer(learner, request, arrays, self.pilot(agreement.terms))

    def _train(self, request: Train, arrays: Arrays) -> Payload:
        agreement, jobs = request.agreement, request.jobs
        for job in jobs:
            self.policy.check_update(job.rows)
        learner = self.learner(agreement)
        self._check_training(
            agreement.terms, self._beyond_pilot(agreement.terms, jobs), request.masking
        )
        drawn = self.sampler.take(agreement, jobs, self.pilot(agreement.terms))
        for job, sample in zip(jobs, drawn.samples, strict=True):  # as far as they are touched
            self.policy.check_update(min(len(sample), job.steps * agreement.sgd.batch_size))
        controls = Controls(self.folder(agreement.terms))
        return local_steps(
            request, arrays, learner, drawn, controls, self.masks, self.sampler.guard
        )
