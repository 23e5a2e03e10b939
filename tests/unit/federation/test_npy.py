import numpy as np
import pytest
from flwr.app import Array

from marketplace.federation.npy import from_flower, to_flower

GRID = np.arange(24).reshape(2, 3, 4)
ARRAYS = [
    *(GRID.astype(dtype) for dtype in ("f2", "f4", "f8", "u1", "i1", "i8", ">f4", "?")),
    *(GRID.astype("f4")[part] for part in (np.s_[0, 0], np.s_[:0], np.s_[..., ::2])),
    np.asfortranarray(GRID, "f4"),
    np.array(1.5),
]


@pytest.mark.parametrize("array", ARRAYS)
def test_arrays_pass_to_and_from_flowers_own_form(array):
    ours = to_flower(array)
    for found in (ours.numpy(), from_flower(ours), from_flower(Array(array))):
        np.testing.assert_array_equal(found, array, strict=True)
        assert found.flags.writeable


def test_an_array_that_is_cut_short_is_not_read():
    whole = to_flower(np.ones(4, "f4"))
    with pytest.raises(ValueError):
        from_flower(Array(whole.dtype, whole.shape, whole.stype, whole.data[:-4]))
