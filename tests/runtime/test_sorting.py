import numpy as np
import pytest

from fastcxr._runtime.sorting import lexical_order


@pytest.mark.parametrize("n_rows", [0, 1, 2, 500])
@pytest.mark.parametrize("n_values", [1, 20, 10**6])
def test_lexical_order_equals_lexsort(n_rows, n_values):
    rng = np.random.default_rng(0)
    group, second, third = rng.integers(3, size=(3, n_rows))
    values = rng.integers(n_values, size=n_rows) * rng.choice([-0.5, 0.5], n_rows)
    expected = np.lexsort((third, second, values, group))
    np.testing.assert_array_equal(lexical_order(group, values, second, third), expected)
