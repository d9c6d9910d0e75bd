"""Maps for phrases, scored as BioViL's are."""

import numpy as np
import pytest

import fastcxr as fx
from tests.reference import localization as reference

SIZE = (32, 48)
CORNERS = np.array(
    [[4, 4, 20, 20], [26, 4, 40, 28], [12, 6, 22, 16], [28, 10, 36, 30], [10, 2, 30, 12]]
)
IMAGES, LABELS = list("aabbc"), ["Edema"] * 4 + ["Mass"]
PHRASES = ["right edema", "left edema", "bilateral edema", "bilateral edema", "a mass"]
TRUTH = fx.Boxes(CORNERS, format="xyxy", image=IMAGES, label=LABELS, query=PHRASES)
ROWS = [[0], [1], [2, 3], [4]]
KEYS = [(IMAGES[row[0]], PHRASES[row[0]]) for row in ROWS]
INSIDE = [reference.paint(CORNERS[row], SIZE) for row in ROWS]
SIMILARITY = np.random.default_rng(0).uniform(-0.4, 0.7, (4, 5, 5))
# As BioViL's code returns them: enlarged to the crop, with NaN around it.
BORDERED = np.array(
    [
        np.pad(reference.enlarge(one, (28, 28)), [(2, 2), (10, 10)], constant_values=np.nan)
        for one in SIMILARITY
    ]
)


def over_labels(by_row):
    return (np.mean(by_row[:3]) + by_row[3]) / 2


@pytest.mark.parametrize(
    ("maps", "options"),
    [
        (BORDERED, {}),
        (SIMILARITY, {"image_size": SIZE, "frame": fx.Frame(resize=16, crop=14)}),
    ],
)
def test_the_biovil_protocol(maps, options):
    by_phrase = dict(zip(KEYS[::-1], maps[::-1], strict=True))
    contrast = np.array(list(map(reference.cnr, BORDERED, INSIDE)))
    for signed, expected in [(False, abs(contrast)), (True, contrast)]:
        score = fx.cnr(TRUTH, by_phrase, protocol="biovil", signed=signed, **options)
        assert score.value == pytest.approx(over_labels(expected))
    ious = [
        np.mean([reference.iou(true, image > cut) for cut in (0.1, 0.2, 0.3, 0.4, 0.5)])
        for true, image in zip(INSIDE, BORDERED, strict=True)
    ]
    overlap = fx.cam_overlap(TRUTH, by_phrase, protocol="biovil", **options)
    assert overlap.mean_iou().value == pytest.approx(over_labels(ious))
    assert overlap.mean_iou(average="micro").value == pytest.approx(np.mean(ious))
    assert "mean over those cuts" in overlap.mean_iou().methods()


@pytest.mark.parametrize("size", [(305, 254), (254, 301)])
def test_biovils_crop_lies_in_the_images_own_pixels(size):
    side = int(480 * min(size) / 512)
    margins = [((whole - side) // 2, whole - side - (whole - side) // 2) for whole in size]
    placed = np.pad(reference.enlarge(SIMILARITY[0], (side, side)), margins, constant_values=np.nan)
    box = [60, 90, 130, 170]
    frame, truth = fx.Frame(resize=512, crop=480), fx.Boxes([box], format="xyxy")
    score = fx.cnr(truth, SIMILARITY[:1], protocol="biovil", image_size=size, frame=frame)
    assert score.value == pytest.approx(abs(reference.cnr(placed, reference.paint([box], size))))


def test_every_way_to_name_a_phrase():
    options = {"image_size": SIZE, "truth_unit": "union"}
    expected = fx.cam_overlap(TRUTH, SIMILARITY, **options).iou.tolist()
    images, phrases = zip(*KEYS, strict=True)
    nested, triples = {}, {}
    for (image, phrase), row, one in zip(KEYS, ROWS, SIMILARITY, strict=True):
        nested.setdefault(image, {})[phrase] = triples[image, LABELS[row[0]], phrase] = one
    for maps, names in [
        (nested, {}),
        (triples, {}),
        (SIMILARITY, {"images": images, "labels": phrases}),
    ]:
        assert fx.cam_overlap(TRUTH, maps, **names, **options).iou.tolist() == expected
    del nested["a"]["left edema"]
    with pytest.raises(fx.InputError, match="Their phrases are right edema"):
        fx.cam_overlap(TRUTH, nested, **options)


def test_a_map_for_a_finding_serves_its_phrases_with_a_note():
    maps = dict.fromkeys(zip(IMAGES, LABELS, strict=True), SIMILARITY[0])
    assert "several phrases" in fx.cam_overlap(TRUTH, maps, image_size=SIZE).notes[0]


def test_the_mean_over_cuts_skips_rows_cut_by_cut():
    swept = fx.cam_overlap(INSIDE, SIMILARITY, threshold=[0.2, 0.64], normalize=None)
    each = [swept.at(cut).mean_dice(skip="either_empty") for cut in swept.thresholds]
    assert each[0].n_rows > each[1].n_rows > 0
    mean = swept.mean_dice(skip="either_empty", over_thresholds=True)
    assert mean.value == pytest.approx(np.mean([score.value for score in each]))


def test_a_border_of_nan():
    with pytest.raises(fx.InputError, match="nan='outside'"):
        fx.cam_overlap(INSIDE, BORDERED)
    small = np.full((4, 6), np.nan)
    small[:1, 4:] = [0, 1]  # off the centre, and a pixel of it is 8 x 8
    overlap = fx.cam_overlap(INSIDE[:1], [small], nan="outside")
    assert (overlap.predicted_area[0], overlap.mean_iou().value) == (64, 0)
    small[3, 0] = 1
    for broken in (small, np.full((4, 6), np.nan)):
        with pytest.raises(fx.InputError, match="holds NaN"):
            fx.cam_overlap(INSIDE[:1], [broken], nan="outside")
