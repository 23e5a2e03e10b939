"""The keys under which a party keeps what it has paid for, approved or masked.

If a key changed, the party would pay again and draw fresh noise for a question that it has
answered. So each is spelled out here, and owes nothing to the names, the order or the JSON of a
record's fields. A new field goes at the end, inside `_if_set`, so that older keys stay the same.

`data` is the fingerprint of the party's rows.
"""

import hashlib
import json
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from marketplace.config.settings import Guarantee, ModelSettings, ReleaseSettings
from marketplace.design import Period
from marketplace.federation.messages import Hello, Masking, Purpose, Term
from marketplace.federation.private import Inquire, Step
from marketplace.federation.profile import Question, Terms
from marketplace.schema import Column, Schema, Text
from marketplace.seeds import key_of

Fields = dict[str, Any]


def noisy_profile(data: str, rows: int, epsilon: float, delta: float, asked: Question) -> str:
    """Of `release=dp`. Any study may reuse it, so the terms are no part of it."""
    return key_of("dp", data, rows, epsilon, delta, _text(_question(asked)))


def noisy_summary(profile: str, layout: Schema, labelled: bool) -> str:
    """A row is shortened to length 1 anyway, so the limits are no reason to pay again."""
    unused = ("limit", "target_limit", "head")
    scaling = {name: value for name, value in _schema(layout).items() if name not in unused}
    return key_of(profile, _text(scaling), labelled)


def names(data: str, request: Inquire) -> str:
    """Of a study under a guarantee. As with `statistics`, any study may reuse it."""
    asked = _text([_question(request.asked), request.sizes, request.target_size])
    return key_of("names", data, asked, *_quote(request.terms))


def statistics(data: str, layout: Schema, terms: Terms) -> str:
    return key_of("statistics", data, _text(_schema(layout)), *_quote(terms), *_ends(terms.period))


def step(kind: str, data: str, request: Step, arrays: Sequence[np.ndarray]) -> str:
    """The masks are part of it. Noise that partners share must never meet other partners' noise."""
    agreement, masking = request.agreement, request.masking
    asked = _text([_schema(agreement.layout), _model(agreement.model), masking and _mask(masking)])
    spared = _ends(agreement.terms.period if request.judged else None)
    numbers = request.rows, request.number, request.share
    later = [request.top_up] if request.top_up else []
    return key_of(kind, data, asked, numbers, spared, *map(_digest, arrays), *later)


def request_id(hello: Hello, models: list[str], checks: bool, approval: str) -> str:
    """What an owner approves: the study's terms, and what its own policy makes of them."""
    return key_of(_text(_hello(hello)), models, checks, approval)[:8]


def masked_message(masking: Masking, words: np.ndarray) -> bytes:
    content = hashlib.sha256(_text(_mask(masking)).encode())
    content.update(words.data)
    return content.digest()


def _mask(masking: Masking) -> Fields:
    return {
        "nonce": masking.nonce,
        "round": masking.round,
        "keys": masking.keys,
        "terms": [_term(term) for term in masking.terms],
        **_if_set(study_keys=masking.study_keys or None, shared=masking.shared or None),
    }


def _quote(terms: Terms) -> list[Any]:
    return [terms.pilot, _text(terms.guarantee and _guarantee(terms.guarantee))]


def _ends(period: Period | None) -> list[float]:
    return [] if period is None else [period.start, period.end]


def _schema(layout: Schema) -> Fields:
    squashed = {n: {"origin": own.origin, "knee": own.knee} for n, own in layout.squashed.items()}
    return {
        "kind": layout.kind,
        "shape": layout.shape,
        "task": layout.task,
        "columns": [_column(column) for column in layout.columns],
        "array_order": layout.array_order,
        "centre": layout.centre,
        "scale": layout.scale,
        **_if_set(squashed=squashed or None, clipped=layout.clipped or None),
        "labels": layout.labels,
        "target_centre": layout.target_centre,
        "target_scale": layout.target_scale,
        **_if_set(limit=layout.limit, target_limit=layout.target_limit),
        "encoder": layout.encoder,
        "encoder_width": layout.encoder_width,
        **_if_set(encoder_digest=layout.encoder_digest, windows=layout.windows),
        "head": layout.head,
        **_if_set(rare_targets=layout.rare_targets or None, dates=layout.dates or None),
        **_if_set(baseline=layout.baseline or None, exposure=layout.exposure),
        **_if_set(weighted=layout.weighted or None),
    }


def _column(column: Column) -> Fields:
    text = column.text and _free_text(column.text)
    return {"name": column.name, "categories": column.categories, **_if_set(text=text)}


def _free_text(text: Text) -> Fields:
    return {"width": text.width, "encoder": text.encoder, "digest": text.digest}


def _question(asked: Question) -> Fields:
    return {
        "kind": "describe",
        "task": asked.task,
        "labels": asked.labels,
        "categories": asked.categories,
        "moments": asked.moments,
        "columns": asked.columns,
        "target": asked.target,
        **_if_set(sketches=asked.sketches, windows=asked.windows),
    }


def _hello(hello: Hello) -> Fields:
    return {
        "kind": "hello",
        "study": hello.study,
        "release": _release(hello.release),
        "model": hello.model and _model(hello.model),
        "encoder": hello.encoder,
        **_if_set(
            text_encoder=hello.text_encoder,
            purpose=hello.purpose and _purpose(hello.purpose),
            guarantee=hello.guarantee and _guarantee(hello.guarantee),
            secure_sum=hello.secure_sum or None,
        ),
    }


def _release(release: ReleaseSettings) -> Fields:
    return {
        "name": release.name,
        "t": release.t,
        "k": release.k,
        "sigma": release.sigma,
        "power": release.power,
        "group_size": release.group_size,
        "epsilon": release.epsilon,
        "delta": release.delta,
        **_if_set(args=release.args or None, by_name=release.by_name or None),
    }


def _model(model: ModelSettings) -> Fields:
    return {"name": model.name, "hidden": model.hidden, "target": model.target, "args": model.args}


def _purpose(purpose: Purpose) -> Fields:
    return {
        "buyer": purpose.buyer,
        "command": purpose.command,
        "pilot": purpose.pilot,
        "budget": purpose.budget,
        "price": purpose.price,
    }


def _guarantee(guarantee: Guarantee) -> Fields:
    return {"epsilon": guarantee.epsilon, "delta": guarantee.delta}


def _term(term: Term) -> Fields:
    return {
        "slot": term.slot,
        "partners": term.partners,
        "share": term.share,
        "factor": term.factor,
        "span": term.span,
    }


def _if_set(**fields: Any) -> Fields:
    return {name: value for name, value in fields.items() if value is not None}


def _text(value: Any) -> str:
    """Compact JSON, in the order given. Libraries differ in how they write a float."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{_text(str(k))}:{_text(own)}" for k, own in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(_text, value)) + "]"
    if isinstance(value, float):
        return _number(value) if math.isfinite(value) else "null"
    return json.dumps(value, ensure_ascii=False)


def _number(value: float) -> str:
    """The shortest digits, as in 0.00001, 1e-6, 100.0 and 1e+16."""
    if 1e-5 <= abs(value) < 1e-4:
        return np.format_float_positional(value)
    return repr(float(value)).replace("e-0", "e-")


def _digest(array: np.ndarray) -> str:
    return hashlib.sha256(array.tobytes()).hexdigest()
