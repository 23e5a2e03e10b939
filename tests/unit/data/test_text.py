"""Hashed words against scikit-learn's TF-IDF, which has a vocabulary."""

import hashlib

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from marketplace.data.text import text_features
from marketplace.schema import TEXT_LENGTH, Text

HASHED = Text(width=8192)
# The first letter of an alphabet, its size, the letters in a word, and what stands between words.
SCRIPTS = {
    "latin": ("a", 26, 6, " "),
    "cyrillic": ("а", 32, 6, " "),  # noqa: RUF001
    "devanagari with vowel signs": ("\u0930", 25, 4, " "),
    "chinese": ("一", 300, 2, ""),
    "thai": ("ก", 46, 5, ""),
}


def reviews(rng, rows, script="latin"):
    """Sentences, their labels, and the same sentences with spaces. One word tells the label."""
    first, letters, length, gap = SCRIPTS[script]
    codes = np.random.default_rng(0).integers(letters, size=(200, length)) + ord(first)
    words = np.array(["".join(map(chr, word)) for word in codes])
    y, drawn = rng.integers(2, size=rows), rng.integers(20, 200, size=(rows, 8))
    drawn[:, 0] = 10 * y + rng.integers(10, size=rows)
    drawn = words[rng.permuted(drawn, axis=1)]
    return [gap.join(own) for own in drawn], y, [" ".join(own) for own in drawn]


@pytest.mark.parametrize("script", SCRIPTS)
def test_any_script_is_learnt_about_as_well_as_from_its_true_words(script):
    cells, y, spaced = reviews(np.random.default_rng(1), 700, script)

    def score(x):
        return LogisticRegression(C=10).fit(x[:500], y[:500]).score(x[500:], y[500:])

    known = score(TfidfVectorizer(analyzer=str.split).fit_transform(spaced))
    assert score(text_features(cells, HASHED) / TEXT_LENGTH) > known - 0.05 > 0.9


def test_a_cell_has_the_same_features_in_any_company_case_and_spacing():
    cells = ["Très  BIEN, merci!", "", "tre\u0300s bien,\nmerci!", "x" * 10**6, "?"]
    x = text_features(cells, HASHED)
    assert np.array_equal(x[0], x[2]) and np.array_equal(x[:1], text_features(cells[:1], HASHED))
    assert np.linalg.norm(x, axis=1) == pytest.approx(TEXT_LENGTH * np.array([1, 0, 1, 1, 1]))
    assert text_features([], HASHED).shape == (0, HASHED.width)


def test_the_features_that_stored_models_read_do_not_change():
    x = text_features(["It's 5°C in 東京 today 🙂, isn't it? It is."], HASHED)
    assert hashlib.sha256(np.rint(1000 * x).astype("<i2")).hexdigest()[:12] == "131c5127bf2a"
