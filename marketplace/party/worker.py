"""The holder of a party's data. It answers typed requests under its owner's policy."""

import hmac
import logging
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter, ValidationError

from marketplace.config.reading import ReadOptions
from marketplace.data.encoder import load_encoder
from marketplace.data.images import ImageData
from marketplace.data.reader import read
from marketplace.data.sentence_encoder import load_sentence_encoder
from marketplace.dictionary import Dictionary, published
from marketplace.errors import (
    InputError,
    PendingError,
    RefusalError,
    RuleError,
    StorageError,
    broken,
    storage_error,
)
from marketplace.federation.envelope import Envelope
from marketplace.federation.messages import (
    Agreement,
    Arrays,
    Browse,
    Compare,
    Compared,
    Define,
    Header,
    Hello,
    Payload,
    ReleaseRequest,
    Sign,
    Signed,
    weights_name,
)
from marketplace.federation.profile import Describe, Terms
from marketplace.federation.requests import Request
from marketplace.formats.fingerprints import former_fingerprint
from marketplace.learning.learners import FrozenMismatchError, Learner, agreed_learner
from marketplace.party import study_folder
from marketplace.party.ledger import Ledger
from marketplace.party.matching import public_key, run_checks
from marketplace.party.owner import Owner
from marketplace.party.policy import Policy
from marketplace.party.regime import PartyRegime, party_regime
from marketplace.records import Role
from marketplace.sales import Sale, payment_for
from marketplace.schema import Depth, Schema, Text
from marketplace.signatures import PrivateKey, sign

log = logging.getLogger("fedmarket")
_REQUESTS: TypeAdapter[Request] = TypeAdapter(Request)
_WAITING = "waiting"  # in the log, the kind of a reply that says only that
_FINAL = ("ok", "refused")


class Worker(ABC):
    role: Role
    key: PrivateKey | None = None  # of its kit
    dictionary_file: Path | None = None  # where its owner may publish one, at any time

    def __init__(self, name: str, path: Path, policy: Policy, state: Path) -> None:
        self.name, self.policy, self.state = name, policy, state
        self.reading = policy.reading or ReadOptions()
        self.data = read(path, self.reading)
        self.offered = self.shareable_rows(self.data.order(name))
        self.usable = self.offered  # the rows that a study uses in any way
        self.ledger = Ledger(state)
        self.owner = Owner(self.data, self.offered, policy, self.ledger)
        self._learner: tuple[object, Learner] | None = None  # after what it was built from
        self._last: tuple[str, str, Envelope] | None = None

    @abstractmethod
    def shareable_rows(self, order: np.ndarray) -> np.ndarray:
        """The rows that releases may describe."""

    @abstractmethod
    def pilot(self, terms: Terms) -> int:
        """How many of those rows take part in this study's selection. A seller may refuse."""

    @abstractmethod
    def serve(self, request: Request, arrays: Arrays) -> Payload:
        """Answer a request that only this role answers."""

    def regime(self, terms: Terms | Hello) -> PartyRegime:
        return party_regime(self.owner, self.role, terms)

    def dictionary(self) -> Dictionary | None:
        return published(self.dictionary_file) if self.dictionary_file else None

    def close(self) -> None:
        self.ledger.close()

    def answer(self, asked: Envelope) -> Envelope:
        """Never raises. The reply is logged before it leaves, and its errors quote no data.

        A repeated request gets the same reply, unless that said to wait or was a failure.
        """
        last = self._last
        if last is not None and last[2].nonce == asked.nonce and last[2].status in _FINAL:
            answered = last
        else:
            answered = self._reply(asked)
        study, kind, reply = answered
        if kind != _WAITING or answered != last:  # The platform asks again every few seconds.
            try:
                self.ledger.log(study, kind, reply.to_bytes())
            except OSError as error:
                log.error(
                    "%s cannot log its answer, so sends none: %s", self.name, storage_error(error)
                )
                return asked.declined("failed", "it cannot write its log of what it sends")
        self._last = answered
        return reply

    def _reply(self, asked: Envelope) -> tuple[str, str, Envelope]:
        study, kind = "", "refusal"
        try:
            requests = [self._parse(payload) for payload in asked.payloads]
            study = terms.study if (terms := terms_of(requests[0])) else ""
            payloads = [
                self.handle(r, p.arrays) for r, p in zip(requests, asked.payloads, strict=True)
            ]
            reply, kind = Envelope(payloads, asked.nonce), requests[0].kind
        except PendingError as error:
            reply, kind = asked.declined("unavailable", str(error)), _WAITING
        except RuleError as error:
            reply = asked.declined("declined", str(error))
        except RefusalError as error:
            reply = asked.declined("refused", str(error))
        except InputError as error:
            log.error("%s: %s", self.name, error)
            reply = asked.declined("refused", "a fault in its data or set-up, shown in its own log")
        except (StorageError, OSError) as error:
            fault = storage_error(error) if isinstance(error, OSError) else error
            log.error("%s: %s", self.name, fault)
            reply = asked.declined("failed", "it cannot keep its records, as its own log shows")
        except ModuleNotFoundError as error:
            log.error("%s: %s; `make install` adds it to a checkout", self.name, error)
            reply = asked.declined("refused", f"it has not installed the package {error.name}")
        except Exception:
            log.exception("%s could not answer a request", self.name)
            reply = asked.declined("failed", "an unexpected error, shown in its own log")
        return study, kind, reply

    def _parse(self, payload: Payload) -> Request:
        try:
            return _REQUESTS.validate_json(payload.body)
        except ValidationError:
            raise RefusalError("the request is not one that this version answers") from None

    def handle(self, request: Request, arrays: Arrays) -> Payload:
        match request:
            case Hello():
                return Payload.of(self.greet(request))
            case Describe():
                self.policy.check_release(request.terms.release)
                return Payload.of(self.owner.profile(request, self.pilot(request.terms)))
            case ReleaseRequest():
                return self._release(request)
            case Sign():
                return Payload.of(self._sign(request))
            case Compare():
                self._learner = None  # The files that the model loads may have changed.
                with suppress(FrozenMismatchError):
                    self.learner(request.agreement)
                return Payload.of(Compared(same=self._learner is not None))
        return self.serve(request, arrays)

    def _sign(self, request: Sign) -> Signed:
        for sale in request.sales:
            if sale.study != request.terms.study:
                raise RefusalError("the sale names another study")
            self.check_sale(sale)
        if (key := self.key) is None:
            return Signed()
        return Signed(signatures={sale.seller: sign(key, sale.message) for sale in request.sales})

    def check_sale(self, sale: Sale) -> None:
        """Refuse one that it would not sign."""
        if sale.party(self.role) != self.name:
            raise RefusalError(f"the sale names another {self.role}")
        if sale.payment != payment_for(sale.rows, sale.price):
            raise RefusalError("the sale's payment is not its rows times its price")

    def _release(self, request: ReleaseRequest) -> Payload:
        self.check(request)
        pilot, checks = self.pilot(request.terms), request.checks
        if checks is not None and not self.regime(request.terms).takes_checks:
            raise broken("checks", "it takes no part in them, and never under a private release")
        measure = self.owner.release(request, pilot)
        arrays = {"points": measure.points.astype(np.float32), "mass": measure.mass}
        if checks is None:
            return Payload("{}", arrays)
        checked, tags = run_checks(self.owner, request, checks, self.usable, pilot)
        return Payload.of(checked, **arrays, **tags)

    def greet(self, hello: Hello) -> Header:
        """The header, if this party takes part in the study."""
        return self.header(hello)

    def check(self, request: ReleaseRequest) -> None:
        self.policy.check_release(request.terms.release)
        self.check_encoders(request.layout)

    def check_encoders(self, layout: Schema) -> None:
        for name in (layout.encoder, *(c.text.encoder for c in layout.columns if c.text)):
            self.policy.check_encoder(name)

    def header(self, hello: Hello) -> Header:
        regime = self.regime(hello)
        regime.check_release()
        self.policy.check_encoder(hello.encoder)
        forbids = self.policy.forbidden_models(hello.model)
        data = self.data
        encoder = load_encoder(hello.encoder) if hello.encoder else None
        former = former_fingerprint(data, self.reading) if regime.tells_reading else None
        return Header(
            name=self.name,
            role=self.role,
            version=self._keyed(data.version),
            aliases=sorted(
                map(self._keyed, {data.fingerprint, former or data.version} - {data.version})
            ),
            kind=data.kind,
            shape=data.shape,
            resizable=data.resizable,
            depths=self._depths(regime),
            columns=data.columns,
            left_out=data.left_out,
            free_text=data.free_text,
            text=self._text(hello.text_encoder),
            labels="none" if data.labels is None else data.labels.kind,
            dated=data.times is not None,
            weighted=data.weights is not None,
            stock=len(self.offered),
            min_rows=self.policy.min_rows,
            match_key=public_key(self.owner, hello.study) if regime.takes_checks else None,
            encoder_width=encoder.width if encoder else None,
            encoder_digest=encoder.digest if encoder else None,
            notes=data.notes if regime.tells_reading else [],
            forbids=forbids,
        )

    def _keyed(self, fingerprint: str) -> str:
        """A plain hash would let someone who knows all rows but one guess the last."""
        return hmac.new(self.ledger.secret, fingerprint.encode(), "sha256").hexdigest()

    def _depths(self, regime: PartyRegime) -> dict[Depth, tuple[float, float] | None]:
        """Where no exact figure may leave, it depends on no image's values."""
        if not isinstance(data := self.data, ImageData):
            return {}
        depths: dict[Depth, tuple[float, float] | None] = (
            data.depths(self.policy.min_group)
            if regime.tells_values
            else {data.commonest_depth(): None}
        )
        return {} if list(depths) == ["bytes"] else depths

    def _text(self, name: str | None) -> Text | None:
        if name is None or self.data.kind != "table":
            return None
        self.policy.check_encoder(name)
        encoder = load_sentence_encoder(name)
        return Text(width=encoder.width, encoder=name, digest=encoder.digest)

    def learner(self, agreement: Agreement) -> Learner:
        self.policy.check_model(agreement.model)
        self.check_encoders(agreement.layout)
        wanted = agreement.model, agreement.layout, agreement.frozen
        if self._learner is None or self._learner[0] != wanted:
            self._learner = wanted, agreed_learner(agreement)
        return self._learner[1]

    def models(self, agreement: Agreement, arrays: Arrays) -> list[tuple[Learner, np.ndarray]]:
        """Each of the study's learners, with the weights (count, size) that came for it."""
        count, learners = len(arrays.get(weights_name(0), ())), map(self.learner, agreement.parts)
        return [
            (learner, stacked(arrays, weights_name(number), learner.size, count))
            for number, learner in enumerate(learners)
        ]

    def folder(self, terms: Terms) -> Path:
        return study_folder(self.state, terms.study)


def stacked(arrays: Arrays, name: str, width: int, count: int | None = None) -> np.ndarray:
    array = arrays.get(name)
    if array is None or array.shape[1:] != (width,) or count not in (None, len(array)):
        raise RefusalError(f"the request's '{name}' do not fit the model")
    return array.astype(np.float32, copy=False)


def terms_of(request: Request) -> Terms | Hello | None:
    """What says which study a request belongs to, and under which protection."""
    if isinstance(request, Browse | Define):
        return None
    if isinstance(request, Hello):
        return request
    holder = getattr(request, "agreement", None) or getattr(request, "release", None) or request
    return holder.terms  # type: ignore[union-attr]
