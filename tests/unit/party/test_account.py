"""Each person's account, over many studies and versions of a file."""

from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path

import dp_accounting
import numpy as np
import pandas as pd
import pytest
from dp_accounting.pld import PLDAccountant

from marketplace.config.settings import Guarantee
from marketplace.errors import RuleError
from marketplace.party.policy import Policy
from marketplace.party.reading import confirm_reading
from seller_client import Seller
from seller_client.listing import listing

STUDIES = map("{:x}".format, count())


def rows(count, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(count, 6)).round(4), columns=list("abcdef"))
    return frame.assign(label=rng.choice(["ill", "well"], count))


@contextmanager
def selling(frame, name="rows.csv", state="state", **rules):
    frame.to_parquet(name) if name.endswith("parquet") else frame.to_csv(name, index=False)
    with closing(Seller("a", Path(name), Policy(**rules), Path(state))) as seller:
        yield seller


def study(seller, bought, epsilon=8):
    """A quote and a purchase. Returns the lot and the noise of each answer."""
    name, seen = next(STUDIES), []
    account = seller.owner.account(name, Guarantee(epsilon=epsilon, delta=1e-6))
    account.open()
    account.summary(f"quote {name}", 1, 50_000, lambda *given: seen.append(given) or b"")
    for step in range(2 * bool(bought)):
        account.step(str(step), 0.5, bought, lambda *given: seen.append(given) or b"")
    return seen


def for_sale(seller):
    found = listing(seller.owner, "lab")
    return found.rows_left, found.epsilon


def test_a_seller_of_15000_rows_sells_them_all_in_purchases_of_1000():
    with selling(rows(15_000)) as seller:
        study(seller, 0)
        assert seller.ledger.spent()[0] < 0.6 and for_sale(seller) == (15_000, 8)
        sold = []
        for number in range(1, 14):
            lot = study(seller, 1_000)[1][0]
            sold += lot.rows.tolist()
            assert lot.weights.min() > 0.8 and for_sale(seller)[0] == 15_000 - 1_000 * number
        for _ in range(2):  # Fifteen quotes have worn the last rows.
            offered = for_sale(seller)[1]
            assert 6 <= offered <= 8
            sold += study(seller, 1_000, offered)[1][0].rows.tolist()
        assert len(set(sold)) == 15_000 and seller.ledger.spent()[0] == pytest.approx(8)
        with pytest.raises(RuleError, match="too few of its rows have epsilon 1 left"):
            study(seller, 10, epsilon=1)


def test_an_accountant_finds_nobody_beyond_the_limit_whatever_is_bought():
    rng, answers = np.random.default_rng(0), []
    with selling(rows(120), max_epsilon=4) as seller:
        for _ in range(40):
            try:
                answers += study(seller, int(rng.integers(10, 60)), rng.choice([0.5, 1, 2, 4]))
            except RuleError:
                continue
        claimed, left = seller.ledger.spent()[0], seller.owner.register.left()
    # A row of weight w in an answer meets noise that is 1 / w times as large beside it.
    seen = [[] for _ in range(120)]
    for lot, noise in answers:
        for row, weight in zip(lot.rows, lot.weights, strict=True):
            seen[row].append(noise.sigma(1) / weight)
    accountant = PLDAccountant(value_discretization_interval=2e-3)
    for multiplier in max(seen, key=lambda own: np.sum(np.power(own, -2.0))):
        accountant.compose(dp_accounting.GaussianDpEvent(multiplier))
    assert 3.8 < accountant.get_epsilon(1e-6) <= claimed * 1.005 and claimed <= 4
    assert len(answers) > 20 and left.min() >= 0


def test_the_rows_that_a_study_gets_owe_nothing_to_any_value(monkeypatch):
    monkeypatch.setattr("secrets.randbits", lambda bits: 7)
    first, lots = rows(300), []
    for state, frame in {"one": first, "other": pd.concat([rows(1, 5), first[1:]])}.items():
        with selling(frame, state=state) as seller:
            lots.append([study(seller, 80)[1][0].rows.tolist() for _ in range(3)])
    assert lots[0] == lots[1] and sorted(lots[0][0]) != list(range(80))


def test_a_persons_rows_share_one_weight():
    frame = rows(400).assign(patient_id=np.random.default_rng(1).integers(0, 100, 400))
    with selling(frame) as seller:
        (quoted, _), (lot, _), _ = study(seller, 200)
        by_person = pd.Series(lot.weights).groupby(frame.patient_id.to_numpy()[lot.rows])
        assert (by_person.sum() <= 1).all() and by_person.sum().min() > 0.9
        assert by_person.size().equals(frame.groupby("patient_id").size()[by_person.size().index])
        assert len(quoted.firsts) == frame.patient_id.nunique() and 160 < len(lot.rows) < 240
    later = rows(100, 2).assign(patient_id=np.arange(100))  # Further visits bring no budget.
    with selling(pd.concat([frame, later[later.patient_id.isin(frame.patient_id)]])) as seller:
        assert for_sale(seller)[0] == pytest.approx(len(seller.offered) / 2, abs=5)


@pytest.mark.parametrize(
    ("change", "fresh"),
    [
        (lambda frame: pd.concat([frame, rows(100, 1)]), 100),
        (lambda frame: pd.concat([rows(100, 1), frame[5:]]), 100),
        (lambda frame: frame.sample(frac=1, random_state=0)[frame.columns[::-1]], 0),
        (lambda frame: pd.concat([frame.assign(a=frame.a + (frame.index < 30)), rows(50, 1)]), 50),
        (lambda frame: pd.concat([frame.assign(g=frame.a**2), rows(50, 1).assign(g=1.5)]), 50),
        (lambda frame: frame.assign(**{name: frame[name] * 2 for name in "abcdef"}), 0),
    ],
    ids=["added", "some deleted", "shuffled", "corrected", "a new column", "other units"],
)
def test_only_new_people_come_fresh(change, fresh):
    with selling(frame := rows(200)) as seller:
        study(seller, 200)
    with selling(change(frame), "later.parquet") as seller:
        assert for_sale(seller)[0] == fresh


def test_a_worn_seller_offers_what_is_left_and_a_small_epsilon_spares_the_fresh():
    with selling(rows(300)) as seller:
        first = study(seller, 100, epsilon=2)[1][0].rows
        assert study(seller, 100, epsilon=2)[1][0].rows.tolist() == first.tolist()
        study(seller, 300, epsilon=5)
        left, epsilon = for_sale(seller)
        assert left == 300 and 5 < epsilon < 6


def test_a_reading_that_changes_waits_for_its_owner():
    dated = rows(100).assign(seen=[f"{1 + n % 28:02}/{1 + n % 12:02}/2024" for n in range(100)])
    with selling(dated) as seller:
        study(seller, 0)
    with selling(
        dated.assign(seen=dated.seen.str.replace(r"(..)/(..)", r"\2/\1", regex=True))
    ) as seller:
        with pytest.raises(RuleError, match="fedmarket confirm"):
            study(seller, 0)
        [line] = confirm_reading(Path("state"))
        assert line == "the dates in column 'seen': month first, in place of day first"
        assert study(seller, 0)
