"""The rank correlation and its interval."""

import numpy as np

from marketplace.study.evidence import rank_correlation


def test_the_correlations_interval_covers_about_nine_times_in_ten():
    rng, true = np.random.default_rng(0), 6 / np.pi * np.arcsin(-0.35)
    draws = rng.multivariate_normal([0, 0], [[1, -0.7], [-0.7, 1]], (400, 16))
    found = [rank_correlation(*draw.T) for draw in draws]
    assert 0.85 < np.mean([low <= true <= high for _, low, high in found]) < 0.97
