"""The quick ways to read a container give what NumPy would."""

import numpy as np
import pytest

from fastcxr._runtime.arrays import unpack
from fastcxr._runtime.errors import InputError

ROWS = [[0, 1], [1, 255], [1, 256], [1, -1], [0, 0.5], [0.5, 1], [0.1, np.nan], [0.1, None]]
ROWS += [[0.1, "0.2"], [1, True], [0.1, np.float32(0.2)], [0.1, 10**400], (0, 1)]


@pytest.mark.parametrize("row", ROWS, ids=range(len(ROWS)))
def test_lists_are_read_as_numpy_reads_them(row):
    for data in (row, [row, row], [[0, 1], row], [[0.0, 1.0], row]):
        ours, expected = unpack(data, "data").values, np.asarray(data)
        assert ours.dtype == expected.dtype
        np.testing.assert_array_equal(ours, expected)


@pytest.mark.parametrize("cell", [1, 0.5])
def test_rows_of_unequal_length_are_refused(cell):
    with pytest.raises(InputError, match="length"):
        unpack([[cell] * 2, [cell], [cell] * 3], "data")
