"""The holder of a party's data. It answers typed requests under its owner's policy."""

import hmac
import logging
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter, ValidationError

from marketplace.config.settings import ReadOptions
from marketplace.data.encoder import load_encoder
from marketplace.data.reader import read
from marketplace.errors import InputError, RefusalError
from marketplace.federation.envelope import Envelope
from marketplace.federation.messages import (
    Agreement,
    Arrays,
    Compare,
    Compared,
    Describe,
    Header,
    Hello,
    Payload,
    ReleaseRequest,
    Request,
    Terms,
)
from marketplace.learning.learners import FrozenMismatchError, Learner, agreed_learner
from marketplace.party.ledger import Ledger
from marketplace.party.owner import Owner
from marketplace.party.policy import Policy
from marketplace.records import Role

log = logging.getLogger("fedmarket")
_REQUESTS: TypeAdapter[Request] = TypeAdapter(Request)


class Worker(ABC):
    role: Role

    def __init__(self, name: str, path: Path, policy: Policy, state: Path) -> None:
        self.name, self.policy, self.state = name, policy, state
        self.reading = policy.reading or ReadOptions()
        self.data = read(path, self.reading)
        self.offered = self.offer(self.data.order(name))
        self.ledger = Ledger(state)
        self.owner = Owner(self.data, self.offered, policy, self.ledger)
        self._learner: tuple[object, Learner] | None = None  # after what it was built from
        self._last: tuple[str, str, Envelope] | None = None

    @abstractmethod
    def offer(self, order: np.ndarray) -> np.ndarray:
        """The rows that releases may describe."""

    @abstractmethod
    def pilot(self, terms: Terms) -> int:
        """How many of those rows take part in this study's selection."""

    @abstractmethod
    def serve(self, request: Request, arrays: Arrays) -> Payload:
        """Answer a request that only this role answers."""

    def close(self) -> None:
        self.ledger.close()

    def answer(self, asked: Envelope) -> Envelope:
        """Never raises. The reply is logged before it leaves, and its errors quote no data."""
        if self._last is None or self._last[2].nonce != asked.nonce:  # else it was sent again
            self._last = self._reply(asked)
        study, kind, reply = self._last
        self.ledger.log(study, kind, reply.to_bytes())
        return reply

    def _reply(self, asked: Envelope) -> tuple[str, str, Envelope]:
        study, kind = "", "refusal"
        try:
            requests = [self._parse(payload) for payload in asked.payloads]
            study = _study_of(requests[0])
            payloads = [
                self._handle(r, p.arrays) for r, p in zip(requests, asked.payloads, strict=True)
            ]
            reply, kind = Envelope(payloads, asked.nonce), requests[0].kind
        except RefusalError as error:
            reply = asked.declined("refused", str(error))
        except InputError as error:
            log.error("%s: %s", self.name, error)
            reply = asked.declined("refused", "a fault in its data or set-up, shown in its own log")
        except Exception:
            log.exception("%s could not answer a request", self.name)
            reply = asked.declined("failed", "an unexpected error, shown in its own log")
        return study, kind, reply

    def _parse(self, payload: Payload) -> Request:
        try:
            return _REQUESTS.validate_json(payload.body)
        except ValidationError:
            raise RefusalError("the request is not one that this version answers") from None

    def _handle(self, request: Request, arrays: Arrays) -> Payload:
        match request:
            case Hello():
                return Payload.of(self.header(request))
            case Describe():
                self.policy.check_release(request.terms.release)
                return Payload.of(self.owner.profile(request, self.pilot(request.terms)))
            case ReleaseRequest():
                self.check(request)
                measure = self.owner.release(request, self.pilot(request.terms))
                points = measure.points.astype(np.float32)
                return Payload("{}", {"points": points, "mass": measure.mass})
            case Compare():
                self._learner = None  # The files that the model loads may have changed.
                with suppress(FrozenMismatchError):
                    self.learner(request.agreement)
                return Payload.of(Compared(same=self._learner is not None))
        return self.serve(request, arrays)

    def check(self, request: ReleaseRequest) -> None:
        self.policy.check_release(request.terms.release)
        self.policy.check_encoder(request.layout.encoder)

    def header(self, hello: Hello) -> Header:
        self.policy.check_release(hello.release)
        self.policy.check_encoder(hello.encoder)
        candidates = hello.model.candidates if hello.model else []
        forbids = [model.name for model in candidates if not self.policy.allows(model)]
        if forbids and len(forbids) == len(candidates):
            self.policy.check_model(candidates[0])
        data = self.data
        # Keyed, since a plain hash would let someone who knows all rows but one guess the last.
        version = hmac.new(self.ledger.secret, data.fingerprint.encode(), "sha256").hexdigest()
        return Header(
            name=self.name,
            role=self.role,
            version=version,
            kind=data.kind,
            shape=data.shape,
            resizable=data.resizable,
            columns=data.columns,
            left_out=data.left_out,
            labels="none" if data.labels is None else data.labels.kind,
            stock=len(self.offered),
            min_rows=self.policy.min_rows,
            encoder_width=load_encoder(hello.encoder).width if hello.encoder else None,
            notes=data.notes,
            forbids=forbids,
        )

    def learner(self, agreement: Agreement) -> Learner:
        self.policy.check_model(agreement.model)
        self.policy.check_encoder(agreement.layout.encoder)
        wanted = agreement.model, agreement.layout, agreement.frozen
        if self._learner is None or self._learner[0] != wanted:
            self._learner = wanted, agreed_learner(agreement)
        return self._learner[1]

    def folder(self, terms: Terms) -> Path:
        return study_folder(self.state, terms.study)


def study_folder(state: Path, study: str) -> Path:
    """Where an owner finds what a study gave it."""
    return state / "studies" / study


def stacked(arrays: Arrays, name: str, width: int, count: int | None = None) -> np.ndarray:
    array = arrays.get(name)
    if array is None or array.shape[1:] != (width,) or count not in (None, len(array)):
        raise RefusalError(f"the request's '{name}' do not fit the model")
    return array.astype(np.float32, copy=False)


def _study_of(request: Request) -> str:
    if isinstance(request, Hello):
        return request.study
    holder = getattr(request, "agreement", None) or getattr(request, "release", None) or request
    return holder.terms.study  # type: ignore[union-attr]
