"""Short names for the array and callback types in signatures."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]

# Lists, arrays, frames and tensors share no static type.
ArrayLike: TypeAlias = Any

# A pandas index, kept as it is, since one of text is slow to turn into an array.
Index: TypeAlias = Any

# Called as progress(done, total), on the calling thread.
Progress: TypeAlias = Callable[[int, int], None]
