"""A quick, seeded part of `python -m benchmarks.coverage`. Its limits allow for so few studies."""

import pytest

from benchmarks.coverage.__main__ import every_cell
from benchmarks.coverage.report import percent
from benchmarks.coverage.study import BANDS, simulate
from fastcxr.data.metrics import REGISTRY

pytestmark = pytest.mark.filterwarnings("ignore::fastcxr.FastcxrWarning")
CELLS = {cell.name: cell for cell in every_cell()}


def test_every_metric_is_simulated():
    public = {key for key, entry in REGISTRY.items() if entry.function}
    bundles = {"coco_summary"}
    assert public - bundles <= {cell.metric for cell in CELLS.values()}


def test_the_mean_over_a_long_tail_covers():
    cell = CELLS["average_precision T1000x40"]._replace(tests=False)
    sums = simulate(cell, 30)
    assert (
        percent(sums, "covers", "overall") >= 93 > 50 > percent(sums, "standard covers", "overall")
    )
    assert percent(sums, "width", "overall") <= 200


@pytest.mark.parametrize("name", ["auroc C500", "sensitivity C500"])
def test_intervals_cover_and_tests_keep_their_size(name):
    sums = simulate(CELLS[name], 40)
    assert percent(sums, "standard covers", "up to 12") < 90  # so this test can fail
    for band in BANDS[:3]:
        assert percent(sums, "covers", band) >= 92
        assert max(percent(sums, what, band) for what in ("paired", "subgroups")) <= 7.5
        assert percent(sums, "non-inferiority", band) <= 5
    assert percent(sums, "width", "50 or more") <= 112
    power, standard = (percent(sums, what, "50 or more") for what in ("power", "standard power"))
    assert power >= 0.8 * standard
    assert percent(sums, "subgroups, Holm", "overall") <= 7.5
