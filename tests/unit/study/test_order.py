"""The checks on `worth=` and `exclude=` that need no data."""

from pathlib import Path

import pytest

from marketplace.config.compose import configure
from marketplace.errors import InputError
from marketplace.federation.messages import Header
from marketplace.records import Member
from marketplace.study.planning.order import take_order
from marketplace.study.request import StudyRequest

ROLES = {"North": "seller", "south": "seller", "west": "seller", "lab": "buyer"}
PRICES = "prices={north:1,south:2,west:3}"


def request(*words):
    members = [Member(name=name, role=role, key=name) for name, role in ROLES.items()]
    settings = configure(words, {})
    return StudyRequest(command="run", settings=settings, out=Path("out")).among(members)


def order(*words, command="run", labels="classes"):
    asked = request(*words)
    same = {"version": "", "kind": "table", "shape": (2,), "stock": 300, "min_rows": 10}
    *sellers, buyer = (
        Header(name=m.name, role=m.role, labels=labels, **same) for m in asked.members
    )
    headers = {header.name: header for header in (buyer, *sellers)}
    return take_order(command, asked.settings, headers, 1000)[0]


def test_with_a_worth_the_budget_and_the_spend_are_ceilings():
    goal = order("worth=5", PRICES).goal
    assert (goal.worth, goal.budget, goal.exact) == (5, 900, False)
    goal = order("worth=5", PRICES, "budget=100", "spend=50").goal
    assert (goal.budget, goal.spend, goal.exact) == (100, 50, False)


@pytest.mark.parametrize(
    ("words", "options", "says"),
    [
        ([], {}, "needs prices"),
        ([PRICES, "target=0.8"], {}, "only one"),
        ([PRICES, "own_rows=false"], {}, "own_rows=true"),
        ([PRICES, "selector=paper"], {}, "selector=guarded"),
        ([PRICES, "selector=distance"], {}, "needs the trials"),
        ([PRICES], {"labels": "none"}, "no labels"),
        ([PRICES], {"command": "value"}, "needs the trials"),
        ([PRICES, "mixture={west:1}"], {"command": "train"}, "needs the trials"),
    ],
)
def test_a_worth_is_refused_where_no_gain_can_be_priced(words, options, says):
    with pytest.raises(InputError, match=f"worth=.*{says}"):
        order("worth=5", *words, **options)


def test_an_excluded_seller_may_keep_its_price_but_gets_no_share():
    assert list(request("exclude=[NORTH]").excluded) == ["North"]
    words = "exclude=[NORTH]", PRICES, "mixture={north:0,west:1}", "budget=50"
    found = order(*words, command="train")
    assert found.by_name(found.prices) == {"south": 2, "west": 3}
    with pytest.raises(InputError, match="mixture gives a share to 'north'"):
        order("exclude=[NORTH]", "mixture={north:1,west:1}", command="train")


@pytest.mark.parametrize(
    ("names", "says"),
    [("east", "'east', but the sellers"), ("lab", "the buyer"), ("north,south,west", "every")],
)
def test_wrong_names_to_exclude(names, says):
    with pytest.raises(InputError, match=f"exclude names {says}"):
        request(f"exclude=[{names}]")
