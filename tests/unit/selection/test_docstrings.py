"""The examples in the docstrings run."""

import doctest

import pytest

from marketplace.selection import estimators, guarded, market, mixtures


@pytest.mark.parametrize("module", [estimators, guarded, market, mixtures])
def test_examples(module):
    failed, attempted = doctest.testmod(module)
    assert attempted and not failed
