"""MedPy's drop-ins give what MedPy gives, or leave the call to it."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastcxr.compat import medpy as ours
from tests.localization.test_surface_distances import SPACINGS, pairs

pytest.importorskip("numba")  # once it is loaded, small calls are ours too
theirs = pytest.importorskip("medpy.metric.binary")
DISTANCES = ("hd", "hd95", "assd")


@given(pairs(), st.none() | st.just(0.3) | SPACINGS, st.sampled_from([bool, np.uint8, float]))
def test_equal_to_medpy(pair, spacing, dtype):
    first, second = (3 * pair[0]).astype(dtype), np.asfortranarray(pair[1], dtype)
    assert ours.dc(first, second) == theirs.dc(first, second)
    for name in DISTANCES:
        found, right = (getattr(host, name)(first, second, spacing) for host in (ours, theirs))
        assert found == pytest.approx(right, 1e-12)
        assert type(found) is type(right)


@pytest.mark.parametrize("name", DISTANCES)
def test_unusual_calls_are_medpys(name):
    masks = np.random.default_rng(0).random((2, 4, 9, 9)) < 0.8
    for arguments in [tuple(masks), (*masks[0, :2], None, 2), (*masks[0, :2], -1.0)]:
        assert getattr(ours, name)(*arguments) == getattr(theirs, name)(*arguments)
    with pytest.raises(RuntimeError, match="second"):
        getattr(ours, name)(np.ones((2, 2)), np.zeros((2, 2)))


def test_run_puts_them_in_place(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import numpy as np\n"
        "from medpy import metric\n"
        "from medpy.metric.binary import assd\n"
        "masks = np.array([[1, 0, 0]]), np.array([[1, 1, 1]])\n"
        "print(metric.hd(*masks), assd(*masks), metric.hd95.__module__, assd.__module__)\n"
    )
    command = [sys.executable, "-m", "fastcxr", "run", str(script)]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["2.0", "0.75", *["fastcxr.compat.medpy"] * 2]


def test_a_few_small_calls_do_not_load_the_kernels():
    script = (
        "import sys, numpy as np, medpy.metric.binary\n"
        "from fastcxr.compat.medpy import hd\n"
        "for side in (8, 1200):\n"
        "    print(hd(np.eye(side), np.eye(side, k=1)), 'numba' in sys.modules)\n"
    )
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["1.0", "False", "1.0", "True"]
