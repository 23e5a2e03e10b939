"""The ledger's keys never change. keys.json has those that 20f71ec made of these records."""

import json
from pathlib import Path

import numpy as np
import pytest

from marketplace.federation.messages import Hello, Masking, Purpose
from marketplace.federation.profile import Describe
from marketplace.privacy import keys
from marketplace.records import Frozen
from marketplace.schema import Schema

CASES = json.loads(Path(__file__).with_name("keys.json").read_text(encoding="utf-8"))
DATA, ARRAY = "fingerprint", np.arange(6, dtype="<f4").reshape(2, 3)
# Fields that are in no key on purpose. A `kind` is a constant, which its key spells out, and
# `only_sums` lets less leave than an owner has approved.
LEFT_OUT = {(Describe, "kind"), (Describe, "terms"), (Hello, "kind"), (Hello, "only_sums")}
LEFT_OUT |= {(Purpose, "buying")}  # The request for a free sale has that as its budget.
LEFT_OUT |= {(Hello, "dictionary")}  # It informs the owner, and changes nothing that is sent.
LEFT_OUT |= {(Schema, "file_order")}  # Only the estimator reads it.


def records(case):
    kinds = {"layout": Schema, "asked": Describe, "hello": Hello, "masking": Masking}
    return [kind.model_validate(CASES[case][name]) for name, kind in kinds.items()]


def all_keys(layout, asked, hello, masking):
    profile = keys.noisy_profile(DATA, 60, 2.0, 1e-6, asked)
    return {
        "profile": profile,
        "summary": keys.noisy_summary(profile, layout, True),
        "request": keys.request_id(hello, ["mlp"], True, "manual"),
        "mask": keys.masked_message(masking, ARRAY).hex(),
    }


def fields_in(value):
    if isinstance(value, Frozen):
        own = {(type(value), name): field for name, field in value}
        kept = {field: inner for field, inner in own.items() if field not in LEFT_OUT}
        return set(kept) | fields_in(list(kept.values()))
    if isinstance(value, dict):
        return fields_in(list(value.values()))
    return set().union(*map(fields_in, value)) if isinstance(value, list | tuple) else set()


@pytest.mark.parametrize("case", CASES)
def test_the_keys_are_those_of_the_stored_ledgers(case):
    assert all_keys(*records(case)) == CASES[case]["keys"]


def test_every_field_is_in_a_key_or_is_left_out_on_purpose(monkeypatch):
    """A field that no key reads would let two questions share one answer, or one approval."""
    full, read = records("every field"), set()

    def noted(record, name):
        read.add((type(record), name))
        return object.__getattribute__(record, name)

    with monkeypatch.context() as patch:
        patch.setattr(Frozen, "__getattribute__", noted)
        all_keys(*full)
    assert fields_in(full) - read == set() and not LEFT_OUT & read
