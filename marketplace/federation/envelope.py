"""Payloads in an envelope, as a Flower record and as bytes. Neither form uses pickle."""

import json
import secrets
from dataclasses import dataclass, field
from typing import Literal, cast

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, RecordDict
from safetensors.numpy import load, save

from marketplace.federation.messages import Arrays, Payload
from marketplace.federation.npy import from_flower, to_flower

PROTOCOL = 7
# A party declines by a rule of its policy, and refuses what it finds fault with.
Status = Literal["ok", "declined", "refused", "failed", "unavailable"]


@dataclass(frozen=True)
class Envelope:
    """All that one party is asked, or answers, in one exchange.

    A reply repeats the request's nonce. Flower does not check who sent a reply; only the party
    that received the request knows the nonce.
    """

    payloads: list[Payload]
    nonce: str = field(default_factory=lambda: secrets.token_hex(16))
    status: Status = "ok"
    reason: str = ""

    def declined(self, status: Status, reason: str) -> "Envelope":
        return Envelope([], self.nonce, status, reason)

    def to_record(self) -> RecordDict:
        head, arrays = self._flatten()
        stacked = ArrayRecord({name: to_flower(array) for name, array in arrays.items()})
        return RecordDict({"head": ConfigRecord({"json": head}), "arrays": stacked})

    @classmethod
    def from_record(cls, record: RecordDict, arrays: bool = True) -> "Envelope":
        head, stacked = record["head"], record["arrays"]
        if not (isinstance(head, ConfigRecord) and isinstance(stacked, ArrayRecord)):
            raise TypeError("the record is no envelope")
        found = {name: from_flower(array) for name, array in stacked.items()} if arrays else {}
        return cls._unflatten(cast(str, head["json"]), found)

    def to_bytes(self) -> bytes:
        head, arrays = self._flatten()
        return save({**arrays, "head": np.frombuffer(head.encode(), dtype=np.uint8)})

    @classmethod
    def from_bytes(cls, content: bytes) -> "Envelope":
        arrays = load(content)
        return cls._unflatten(arrays.pop("head").tobytes().decode(), arrays)

    def _flatten(self) -> tuple[str, Arrays]:
        head = {
            "protocol": PROTOCOL,
            "nonce": self.nonce,
            "status": self.status,
            "reason": self.reason,
            "bodies": [payload.body for payload in self.payloads],
        }
        arrays = {
            f"{number}/{name}": np.ascontiguousarray(array)
            for number, payload in enumerate(self.payloads)
            for name, array in payload.arrays.items()
        }
        return json.dumps(head), arrays

    @classmethod
    def _unflatten(cls, text: str, arrays: Arrays) -> "Envelope":
        head = json.loads(text)
        if head["protocol"] != PROTOCOL:
            raise ValueError("the two sides run versions of fedmarket with different protocols")
        payloads = [Payload(str(body), {}) for body in head["bodies"]]
        for key, array in arrays.items():
            number, _, name = key.partition("/")
            payloads[int(number)].arrays[name] = array
        return cls(payloads, str(head["nonce"]), head["status"], str(head["reason"]))
