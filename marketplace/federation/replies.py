"""Checks on what parties send back. Every failure names the sender."""

from typing import TypeVar

import numpy as np
from flwr.app import Message
from pydantic import ValidationError

from marketplace.errors import DeclinedError, MarketError, RefusedError, explain
from marketplace.federation.envelope import Envelope
from marketplace.federation.messages import Payload
from marketplace.records import Frozen

B = TypeVar("B", bound=Frozen)
# What reading an envelope raises, if its sender does not keep to the protocol.
MALFORMED = (KeyError, IndexError, TypeError, ValueError, EOFError, MemoryError, RecursionError)


class UnavailableError(MarketError):
    """No usable answer came. Asking again may bring one."""

    def __init__(self, message: str, excuse: str = "") -> None:
        super().__init__(message)
        self.excuse = excuse  # in the party's own words


def refuse(party: str, fault: str) -> MarketError:
    return MarketError(f"the reply from '{party}' was refused: {fault}")


def printable(text: str) -> str:
    """A party's words, made fit for a terminal."""
    return "".join(filter(str.isprintable, text[:500]))


def open_reply(
    party: str, message: Message, nonce: str, payloads: int, arrays: bool = True
) -> list[Payload]:
    if message.has_error():
        raise UnavailableError(f"'{party}' did not answer (Flower error {message.error.code})")
    try:
        reply = Envelope.from_record(message.content, arrays)
    except MALFORMED:
        raise refuse(party, "it is not in this version's protocol") from None
    if reply.nonce != nonce:
        raise UnavailableError(f"a reply in the name of '{party}' lacked the request's nonce")
    reason = printable(reply.reason)
    if reply.status == "unavailable":
        raise UnavailableError(f"'{party}' did not answer: {reason}", reason)
    if reply.status == "declined":
        raise DeclinedError(f"'{party}' refused: {reason}", {party: reason})
    if reply.status == "refused":
        raise RefusedError(party, reason)
    if reply.status != "ok":
        raise MarketError(f"'{party}' failed: {reason}")
    if len(reply.payloads) != payloads:
        raise refuse(party, f"it has {len(reply.payloads)} parts where {payloads} were asked for")
    return reply.payloads


def read_body(party: str, payload: Payload, model: type[B]) -> B:
    try:
        return model.model_validate_json(payload.body)
    except ValidationError as error:
        raise refuse(party, explain(error, "field")) from None


def read_array(
    party: str, payload: Payload, name: str, shape: tuple[int | None, ...]
) -> np.ndarray:
    """A finite floating-point array of the given shape, where None allows any length."""
    array = payload.arrays.get(name)
    if array is None or array.dtype.kind != "f":
        raise refuse(party, f"it has no floating-point array '{name}'")
    if array.ndim != len(shape) or any(
        wanted not in (None, found) for wanted, found in zip(shape, array.shape, strict=True)
    ):
        raise refuse(party, f"'{name}' has shape {array.shape}, not {shape}")
    if not np.isfinite(array).all():
        raise refuse(party, f"'{name}' holds NaN or infinite values")
    return array


def read_words(party: str, payload: Payload, kind: type, shape: tuple[int, ...]) -> np.ndarray:
    """A seller's part of a secure sum. Its values cannot be checked."""
    words = payload.arrays.get("masked")
    if words is None or words.dtype != kind or words.shape != shape:
        raise refuse(party, f"it has no masked words of shape {shape}")
    return words
