import numpy as np
import pytest
import torch

from marketplace.federation.precision import narrow, widen


@pytest.mark.parametrize("trainable", [1, 6, 7])
def test_trainable_numbers_round_as_torchs_bfloat16_and_buffers_stay_exact(trainable):
    rng = np.random.default_rng(trainable)
    rows = (rng.normal(size=(50, 7)) * 10.0 ** rng.integers(-30, 30, (50, 7))).astype(np.float32)
    packed = narrow(rows, trainable)
    assert packed.nbytes == 50 * (2 * trainable + 4 * (7 - trainable))
    rows[:, :trainable] = torch.tensor(rows[:, :trainable]).bfloat16().float()
    assert np.array_equal(widen(packed, trainable), rows)
