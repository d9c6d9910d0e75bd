"""Distances between outlines, against brute force, MedPy and MONAI."""

import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import docx
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import fastcxr as fx
from tests.reference import outlines

SPACINGS = st.tuples(*[st.sampled_from([0.14, 0.5, 1.0, 3.7])] * 2)


def drawn(rng, shape):
    """Blocks that are added and cut out, so with holes and at the border; or speckles."""
    mask = rng.random(shape) < rng.choice([0, 0, 0.02, 0.5, 0.95, 1])
    for _ in range(rng.integers(5)):
        rows, columns = (slice(*sorted(rng.integers(side + 1, size=2))) for side in shape)
        mask[rows, columns] = rng.random() < 0.6
    mask[tuple(rng.integers(shape))] = True
    return mask


@st.composite
def pairs(draw, smallest=1):
    shape = draw(st.integers(smallest, 24)), draw(st.integers(smallest, 70))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    return drawn(rng, shape), drawn(rng, shape)


def by_row(score):
    return score.reweight(np.eye(len(score.row_ids))).value


@settings(max_examples=150)
@given(pairs(), SPACINGS, st.sampled_from([50, 95, 99.5, 100]), st.sampled_from([0.31, 1.01, 4.1]))
def test_equal_to_brute_force(pair, spacing, percentile, tolerance):
    edges = fx.surface_distances([pair[0]], [pair[1]], spacing=spacing)
    pooled = outlines.pooled(*pair, spacing)
    assert_allclose(
        edges.hausdorff(percentile).value, outlines.hausdorff(*pair, percentile, spacing)
    )
    assert_allclose(edges.assd().value, pooled.mean())
    assert_allclose(edges.surface_dice(tolerance).value, np.mean(pooled <= tolerance))


@given(pairs(), SPACINGS)
def test_equal_to_medpy(pair, spacing):
    medpy = pytest.importorskip("medpy.metric.binary")
    edges = fx.surface_distances([pair[0]], [pair[1]], spacing=spacing, protocol="medpy")
    ours = edges.hausdorff(), edges.hausdorff(95), edges.assd()
    theirs = [function(*pair, spacing) for function in (medpy.hd, medpy.hd95, medpy.assd)]
    assert_allclose([score.value for score in ours], theirs)


@given(pairs(smallest=2), SPACINGS)
def test_equal_to_monai(pair, spacing):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # MONAI's, about its own deprecated arguments
        monai, torch = pytest.importorskip("monai.metrics"), pytest.importorskip("torch")
        sides = [torch.tensor(mask[None, None]) for mask in pair]
        rules = {"include_background": True, "spacing": spacing}
        theirs = [
            monai.compute_hausdorff_distance(*sides, **rules),
            monai.compute_hausdorff_distance(*sides, percentile=95, **rules),
            monai.compute_average_surface_distance(*sides, symmetric=True, **rules),
            monai.compute_surface_dice(*sides, [1.0], **rules),
        ]
    edges = fx.surface_distances(*sides, spacing=spacing)
    ours = edges.hausdorff(), edges.hausdorff(95), edges.assd(), edges.surface_dice(1)
    assert_allclose([score.value for score in ours], [one.item() for one in theirs], 1e-5)


@given(st.integers(0, 2**32))
def test_true_boxes_that_are_merged_have_the_outline_of_their_union(seed):
    rng = np.random.default_rng(seed)
    corners = rng.integers(0, 12, (4, 2))
    boxes = np.hstack([corners, corners + rng.integers(1, 9, (4, 2))])
    painted, predicted = np.zeros((20, 20), bool), drawn(rng, (20, 20))
    for x0, y0, x1, y1 in boxes:
        painted[y0:y1, x0:x1] = True
    truth = fx.Boxes(boxes, format="xyxy", image=["a"] * 4)
    edges = fx.surface_distances(truth, {"a": predicted}, truth_unit="union")
    assert_allclose(edges.assd().value, outlines.pooled(painted, predicted).mean())


def test_an_outline_longer_than_usual():
    truth = fx.Boxes([[0, 0, 16_000, 3]], format="xyxy")
    predicted = np.zeros((1, 5, 16_000), bool)
    predicted[:, 2:] = True
    assert fx.surface_distances(truth, predicted).hausdorff().value == 2


@pytest.fixture
def label_maps():
    rng = np.random.default_rng(0)
    maps = np.zeros((2, 6, 20, 30), np.uint8)
    for one in maps.reshape(-1, 20, 30):
        one[:, :15], one[:, 15:] = drawn(rng, (20, 15)), 2 * drawn(rng, (20, 15))
    return maps


def expected_assd(truth, predicted, spacings=[(1, 1)] * 6):
    return [
        outlines.pooled(true == index, found == index, spacing).mean()
        for true, found, spacing in zip(truth, predicted, spacings, strict=True)
        for index in (1, 2)
    ]


def as_rle(mask):
    changes = np.flatnonzero(np.diff(mask.T.ravel(), prepend=False))
    return {"size": list(mask.shape), "counts": np.diff([0, *changes, mask.size]).tolist()}


def test_every_form_of_masks_gives_the_same(label_maps, tmp_path):
    truth, predicted = label_maps
    true_hot, found_hot = label_maps[:, :, None] == np.array([1, 2])[:, None, None]
    np.save(tmp_path / "masks.npy", predicted)
    on_disk = np.load(tmp_path / "masks.npy", mmap_mode="r")
    encoded = [list(map(as_rle, side.reshape(-1, 20, 30))) for side in (true_hot, found_hot)]
    with ThreadPoolExecutor(2) as pool:
        forms = [
            fx.surface_distances(truth, predicted, classes=[1, 2]),
            fx.surface_distances(truth, on_disk, classes=[1, 2], executor=pool),
            fx.surface_distances(true_hot, found_hot, classes=[0, 1]),
            fx.surface_distances(*encoded, n_threads=2),
        ]
    for edges in [*forms, pickle.loads(pickle.dumps(forms[0]))]:
        assert_allclose(by_row(edges.assd()), expected_assd(truth, predicted))


def test_a_small_mask_is_measured_on_its_image():
    rng = np.random.default_rng(1)
    truth, small = drawn(rng, (32, 32)), drawn(rng, (12, 12))
    edges = fx.surface_distances([truth], [small], frame=fx.Frame(resize=16, crop=12))
    enlarged = np.pad(small.repeat(2, axis=0).repeat(2, axis=1), 4)
    assert_allclose(edges.assd().value, outlines.pooled(truth, enlarged).mean())


def test_a_spacing_for_each_image(label_maps):
    ids, pairs = list("fbdace"), np.random.default_rng(0).uniform(0.1, 2, (6, 2))
    truth = fx.Masks(label_maps[0], image=ids, classes=[1, 2])
    table = {"id": ids[::-1], "column_spacing": pairs[::-1, 1], "row_spacing": pairs[::-1, 0]}
    forms = [pairs, dict(zip(ids, pairs, strict=True)), pl.DataFrame(table), pd.DataFrame(table)]
    forms.append(pd.DataFrame(table).set_index("id"))
    square = [pairs[:, :1], pd.Series(pairs[:, 0], ids)]
    square.append(pl.DataFrame({"image": ids, "PixelSpacing": pairs[:, 0]}))
    for spacings, right in [(forms, pairs), (square, pairs[:, [0, 0]])]:
        for spacing in spacings:
            edges = fx.surface_distances(truth, label_maps[1], classes=[1, 2], spacing=spacing)
            assert_allclose(by_row(edges.assd()), expected_assd(*label_maps, right))


def test_a_tolerance_for_each_class(label_maps):
    edges = fx.surface_distances(*label_maps, classes={1: "Lung", 2: "Heart"})
    score = edges.surface_dice({"Lung": 1, "Heart": 4})
    assert score["Lung"].value == edges.surface_dice(1)["Lung"].value
    assert score["Heart"].value == edges.surface_dice(4)["Heart"].value
    assert "4 pixels for Heart" in str(score)
    assert score["Heart"].value > edges.surface_dice(1)["Heart"].value


def test_a_distance_of_exactly_the_tolerance_counts():
    edges = fx.surface_distances([[[1, 0, 0, 0]]], [[[0, 0, 0, 1]]], spacing=0.1)
    assert edges.surface_dice(0.3).value == 1


def test_empty_masks():
    full, empty = np.ones((3, 2)), np.zeros((3, 2))
    edges = fx.surface_distances(
        [full, full, empty, empty], [full, empty, full, empty], spacing=(1, 2)
    )
    for score in (edges.hausdorff(95), edges.assd()):
        assert (score.value, score.n_rows) == (pytest.approx(10 / 3), 3)
        assert {note.kind for note in score.notes} >= {"one_empty", "left_out"}
    assert edges.surface_dice(100).value == pytest.approx(1 / 3)
    assert edges.assd(skip="empty_truth").value == 2.5
    assert edges.assd(skip="either_empty").value == 0


def test_results_say_their_unit_and_keep_it_when_stored(label_maps, tmp_path):
    in_pixels, in_mm = (
        fx.surface_distances(*label_maps, classes=[1, 2], spacing=spacing).hausdorff(90)
        for spacing in (None, 0.5)
    )
    assert "HD90 (pixels)" in str(in_pixels)
    in_mm.save(tmp_path / "results.json")
    stored = fx.Table.load(tmp_path / "results.json")
    assert "HD90 (mm)" in str(stored)
    assert stored.methods() == in_mm.methods()
    with pytest.raises(fx.InputError, match="unit"):
        fx.compare(in_pixels, in_mm)


def test_the_sd_is_over_the_images_of_each_class_and_subgroup(label_maps):
    score = fx.surface_distances(*label_maps, classes=[1, 2]).assd().with_sd()
    values = np.reshape(expected_assd(*label_maps), (6, 2))
    for result, part in [(score.bootstrap(), values), (score.by([0] * 6 + [1] * 6)[1], values[3:])]:
        shown = [row["sd"] for row in result.to_table().rows]
        assert_allclose(shown, [*part.std(axis=0, ddof=1), part.std(ddof=1)])


def test_the_upper_limit_allows_for_a_failure_that_the_sample_lacks():
    masks = np.zeros((2, 40, 1, 400), bool)
    masks[0, :, 0, 0] = masks[1, np.arange(40), 0, 1 + np.arange(40) % 2] = True
    interval = fx.surface_distances(*masks).hausdorff().bootstrap(rng=0)
    assert 1.2 < interval.low < 1.5 < 5 < interval.high < 25


@pytest.mark.parametrize(
    "spacing",
    [0, -1, np.nan, np.inf, (1, 0), (1, 1, 1), "wide", {"a": 0}, {"b": 1}, {"a": (1, 1, 1)}],
    ids=str,
)
def test_a_bad_spacing_is_refused(spacing):
    with pytest.raises(fx.InputError, match="spacing"):
        fx.surface_distances(fx.Masks([[[1]]], image="a"), [[[1]]], spacing=spacing)


def test_other_bad_input_is_refused():
    edges = fx.surface_distances([[[1, 2]]], [[[1, 2]]], classes={1: "Lung", 2: "Heart"})
    for tolerance in (0, -1, np.nan, None, [1, 2], {"Lung": 1}, {"Lung": 1, "Heart": 0}):
        with pytest.raises(fx.InputError, match="tolerance"):
            edges.surface_dice(tolerance)
    for percentile in (0, 0.95, 101, np.nan, [95, 100]):
        with pytest.raises(fx.InputError, match="percentile"):
            edges.hausdorff(percentile)
    with pytest.raises(fx.InputError, match="3 x 5"):
        fx.surface_distances(np.ones((1, 3, 6)), np.ones((1, 3, 5)))
    with pytest.raises(fx.InputError, match=r"[Vv]olume"):
        fx.surface_distances(np.ones((1, 1, 5, 5, 5)), np.ones((1, 1, 5, 5, 5)))


def test_a_frame_of_spacing_goes_by_its_column_of_ids(label_maps):
    ids, spacing = [3, 1, 0, 2, 5, 4], np.linspace(0.1, 2, 6)
    truth = fx.Masks(label_maps[0], image=ids, classes=[1, 2])
    frame = pd.DataFrame({"patient": range(6), "image": ids, "spacing": spacing})
    expected = expected_assd(*label_maps, np.column_stack([spacing, spacing]))
    for table in (frame, frame.iloc[::-1], frame.set_index("image").sort_index()):
        edges = fx.surface_distances(truth, label_maps[1], classes=[1, 2], spacing=table)
        assert_allclose(by_row(edges.assd()), expected)
    with pytest.raises(fx.InputError, match="ids"):
        fx.surface_distances(truth, label_maps[1], classes=[1, 2], spacing=frame[["spacing"]])


def test_a_row_that_one_model_leaves_out_keeps_other_labels_paired():
    rng = np.random.default_rng(0)
    truth = np.zeros((24, 40, 40), np.uint8)
    truth[:, 5:25, 5:15], truth[:, 10:25, 20:30] = 1, 2
    old, new = (np.stack([np.roll(one, rng.integers(n), 0) for one in truth]) for n in (7, 4))
    for masks in (truth, new):
        masks[0][masks[0] == 2] = 0
    scores = [fx.surface_distances(truth, masks, classes=[1, 2]).assd() for masks in (new, old)]
    lung = fx.compare(*scores, rng=0).to_table().rows[0]
    by_image = [
        [
            outlines.pooled(true == 1, one == 1).mean()
            for true, one in zip(truth, masks, strict=True)
        ]
        for masks in (new, old)
    ]
    low, high = stats.ttest_rel(*by_image).confidence_interval()
    assert_allclose([lung["low"], lung["high"]], [low, high], atol=0.1 * (high - low))


def test_the_table_in_word_has_a_line_for_each_result(label_maps, tmp_path):
    truth, old = label_maps
    organs = ["Cardiac silhouette", "Left and right lungs"]
    new = np.roll(truth, 1, 1)
    old[0] = truth[1] = new[1] = 0  # so that the models differ in their counts
    scores = {
        name: [edges.hausdorff(95).with_sd(), edges.surface_dice(2).with_sd()]
        for name, masks in {"old": old, "new": new}.items()
        for edges in [fx.surface_distances(truth, masks, classes=dict(enumerate(organs, 1)))]
    }
    fx.evaluate(scores, baseline="old", n_resamples=50, rng=0).save(tmp_path / "table.docx")
    for table in docx.Document(tmp_path / "table.docx").tables:
        assert [row.cells[0].text for row in table.rows[1:]] == [*organs, "Overall"]
