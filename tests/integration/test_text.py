"""Studies on free text, against TF-IDF with logistic regression on the pooled rows."""

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from marketplace import api
from tests.helpers import noted, tables
from tests.unit.data.test_text import reviews


def test_words_and_a_number_together_teach_more_than_either(cli):
    """The words tell the label in one half of the rows, and the stars in the other."""
    rng = np.random.default_rng(0)
    cells, y, _ = reviews(rng, 1300, "cyrillic")
    stars = rng.choice([-1, 0, 0, 1], len(y))
    y = np.where(stars, stars > 0, y)
    rows = pd.DataFrame({"review": cells, "stars": stars, "label": np.where(y, "good", "bad")})
    market = tables("market", buyer=rows[:60], a=rows[60:480], b=rows[480:900])
    unseen = rows[900:]
    status, _, errors = cli("train", *market, "mixture={a:1,b:1}", "budget=840", "out=study")
    assert status == 0, errors
    assert [note.columns for note in noted(api.load_result("study"), "free_text")] == [["review"]]

    words = make_pipeline(TfidfVectorizer(), LogisticRegression(C=10))
    words.fit(rows.review[:900], rows.label[:900])
    guesses = api.load_model("study").predict(unseen.drop(columns="label"))
    either = max(words.score(unseen.review, unseen.label), 0.75)
    assert np.mean(guesses == unseen.label) > either + 0.1
    unseen.to_excel("new.xlsx", index=False)
    assert api.predict("study", "new.xlsx") == list(guesses)


def test_under_epsilon_the_buyers_own_model_reads_text_as_well_as_without():
    cells, y, _ = reviews(np.random.default_rng(0), 500)
    rows = pd.DataFrame({"review": cells, "label": np.where(y, "good", "bad")})
    market = tables("market", buyer=rows[:60], a=rows[60:])
    asked, own = (
        (*market, "mixture={a:1}", "budget=100", "training.rounds=2", "metric=log_loss"),
        [],
    )
    for out, privacy in {"plain": [], "private": ["privacy.epsilon=1"]}.items():
        own.append(api.train(*asked, *privacy, out=out).achieved.own)
    assert own[1] == pytest.approx(own[0])
    assert api.load_model("private").score(rows[["review"]][:60], rows.label[:60]) > 0.9
