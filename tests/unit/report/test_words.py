from pathlib import Path

import pytest

from marketplace.cli.display import show_result
from marketplace.notes import note
from marketplace.plot import tick
from marketplace.report import gains
from marketplace.report.words import Words
from marketplace.wording import money, number, ordinal
from tests.unit.report.results import KINDS, STORED, WORTH_IT, declined, judged


@pytest.fixture
def said(capsys):
    def closing_words(result):
        show_result(result, Path("out"))
        return capsys.readouterr().out

    return closing_words


def test_a_result_without_a_baseline_keeps_its_words(said):
    assert said(STORED).splitlines()[-7:-3] == [
        "Buy 60 rows: 30 from a and 30 from b, at a cost of 90.00.",
        "Expected accuracy: 90.0% (90% interval 64.3% to 97.8%).",
        "No mixture beat an even split by more than noise, so this is that split.",
        "Achieved accuracy: 90.0%, on 30 of your rows that played no part in the choice.",
    ]
    assert "Verdict" not in said(STORED) and "stayed" not in Words(STORED).privacy()
    assert "rows stayed with it" in Words(WORTH_IT).privacy()


@pytest.mark.parametrize(
    ("kind", "phrases"),
    [
        (
            "worth it",
            ["Verdict: buy.\nBuy 60 rows", "+8.0 percentage points (90% interval +5.0 to"],
        ),
        ("worth it", ["+310.00 (90% interval +160.00 to +460.00)"]),  # 8 ± 3 points at 50, less 90
        ("worth it", ["84.0%, on 30", "own model scores 76.0%", "took no part: its policy"]),
        ("too dear", ["do not buy.\nBuy nothing", "worth less than it costs", "60 rows for 90.00"]),
        ("too dear", ["-50.00 (90% interval -65.00 to -35.00)", "1.0 percentage points is worth"]),
        ("useless but bought", ["bought 60 rows", "next to nothing", "whatever the verdict"]),
        ("unclear", ["Verdict: unclear.", "About 1,200 more labelled rows", "Expected gain"]),
        ("trained", ["too near zero for any likely number of rows", "Measured gain"]),
        ("trained", ["bought 60 rows", "only after the rows were bought"]),
        ("regression", ["+800,000,000", "A gain is a fall in the mean squared error."]),
        ("own is enough", ["Buy nothing", "already reaches the target of 70.0%"]),
        ("out of reach", ["99.0% is out of reach", "own model's accuracy: 80.0%"]),
    ],
)
def test_each_kind_of_answer_is_explained(said, kind, phrases):
    printed = said(KINDS[kind])
    assert [phrase for phrase in phrases if phrase not in printed] == []
    assert ("Buy 60 rows" in printed) == (KINDS[kind].verdict == "buy")
    assert ("payment" in printed) == bool(KINDS[kind].cost)


@pytest.mark.parametrize(
    ("kind", "says"),
    [
        ("worth it", "To buy it: `fedmarket accept out`."),
        ("too dear", "To take your own model and close the quote: `fedmarket accept out`."),
        ("out of reach", "To buy an offer even so: `fedmarket accept out offer=K`."),
    ],
)
def test_a_quote_says_what_accepting_it_would_do(said, kind, says):
    printed = said(KINDS[kind].model_copy(update={"status": "quoted"}))
    assert says in printed and ("To buy it" in printed) == (kind == "worth it")


def test_a_sole_seller_is_no_even_split(said):
    alone = STORED.model_copy(update={"sellers": {"a": STORED.sellers["a"]}})
    assert "even split" not in said(alone)


def test_a_sure_gain_that_may_not_pay_is_not_called_doubtful():
    grounds = Words(declined(judged("unclear", 0.08, 0.03, worth=10))).grounds()
    assert "is worth its cost" in grounds and "improves" not in grounds


def test_an_error_reaches_its_target_from_above():
    kept = declined(judged("do_not_buy", 0, 0.01, own=5, direction=-1, metric="mse"))
    reaches = ["already" in Words(kept.model_copy(update={"target": t})).grounds() for t in (4, 6)]
    assert reaches == [False, True]


def test_the_blend_is_summed_by_origin():
    assert "30% to models of your rows alone, 45% to" in Words(WORTH_IT).model()
    unused = WORTH_IT.model_copy(update={"blend": {"own linear": 1, "purchased trees": 0}})
    assert "all its weight to models of your rows alone" in Words(unused).model()


def test_a_seller_cannot_send_the_terminal_commands(said):
    assert "\x1b" not in said(WORTH_IT.model_copy(update={"excluded": {"c\x1b[2J": "\x1b[31mno"}}))


@pytest.mark.parametrize(("metric", "score"), [("accuracy", 0.85), ("mse", 0.75)])
def test_a_measured_gain_is_drawn_from_the_baseline_and_not_from_other_rows(metric, score):
    result = judged("buy", 0.05, 0.01, own=0.8, metric=metric, command="train", predicted=None)
    scores = gains.compared(Words(result))
    assert scores["Your own model"] == result.baseline.own
    assert scores["With the purchase"].score == pytest.approx(score)


def test_the_net_gain_is_drawn_in_money():
    line = gains.net_gain(WORTH_IT)[0].marks[0]
    expected = [100 * offer.gain.score * 50 - offer.cost for offer in WORTH_IT.frontier]
    assert list(line.x) == [offer.cost for offer in WORTH_IT.frontier]
    assert list(line.y) == pytest.approx(expected)


def test_without_prices_the_gain_is_drawn_against_rows():
    curve = [offer.model_copy(update={"cost": None}) for offer in WORTH_IT.curve]
    result = judged("buy", 0.08, 0.03, curve=curve, frontier=None, cost=None)
    assert gains.gain_by_cost(result) == []
    assert list(gains.gain_by_rows(result)[0].marks[0].x) == [offer.budget for offer in curve]


def test_numbers_are_written_for_people():
    assert (money(-1234.5), money(-0.004), number(999.7)) == ("-1,234.50", "-0.004", "1,000")
    assert list(map(Words(STORED).signed_gain, [-1e-5, -0.01, 0.01])) == ["0.0", "-1.0", "+1.0"]
    assert list(map(ordinal, [2, 3, 11, 21, 112])) == ["2nd", "3rd", "11th", "21st", "112th"]
    assert list(map(tick, [-1e-17, 0.25, 2e4, 3e9])) == ["0", "0.25", "20k", "3bn"]


def test_the_folder_is_named_for_predict_only_if_the_finished_model_is_there(said):
    bought = WORTH_IT.model_copy(update={"status": "bought"})
    assert "predict out" not in said(bought)
    Path("out").mkdir()
    Path("out/model.safetensors").touch()
    assert "predict out" in said(bought)
    assert "predict out" not in said(bought.noting([note("model_at_buyer", study="1")]))
