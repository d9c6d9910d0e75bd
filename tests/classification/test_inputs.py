import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import fastcxr as fx
from tests.classification.studies import SMALL_S, SMALL_Y, S, Y, random_study
from tests.conftest import optional

EXPECTED = roc_auc_score(Y, S, average=None).tolist()
NAMES = ["Edema", "Mass", "Hernia"]


def unaligned(values):
    return np.frombuffer(b"\0" + values.tobytes(), values.dtype, offset=1).reshape(values.shape)


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        np.ma.array,
        unaligned,
        pd.DataFrame,
        pl.DataFrame,
        lambda a: pl.DataFrame(a).lazy(),
        lambda a: pd.DataFrame(a).convert_dtypes(),
        lambda a: np.repeat(a[::-1], 2, axis=1)[::-1, ::2],
        lambda a: a.astype(">f8"),
        lambda a: a.astype(np.float16),
        lambda a: a.astype(np.longdouble),
        lambda a: a.astype(object),
    ],
)
def test_any_container_and_layout(convert):
    assert fx.auroc(convert(Y), convert(S)).per_label.tolist() == pytest.approx(EXPECTED)


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i4", "u8", "f4"])
def test_any_type_of_label(dtype):
    assert fx.auroc(Y.astype(dtype), S).per_label.tolist() == pytest.approx(EXPECTED)


def test_tensors():
    torch = optional("torch")
    scores = torch.tensor(S, requires_grad=True)
    for given in (scores, scores.bfloat16(), scores.half(), list(scores)):
        assert fx.auroc(torch.tensor(Y), given).per_label.tolist() == pytest.approx(EXPECTED)


def test_scores_are_not_narrowed():
    for scores in (2**62 + np.array([0, 1, 2, 3]), 1 + 1e-15 * np.arange(4)):
        assert fx.auroc(SMALL_Y, scores).value == 0.75
    with pytest.raises(fx.InputError, match="float64 cannot"):
        fx.choose_thresholds(SMALL_Y, 2**62 + np.arange(4))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_columns_are_matched_by_name(frame):
    truth, scores = (frame(dict(zip(NAMES, a.T, strict=True))) for a in (Y, S))
    score = fx.auroc(truth, scores[NAMES[::-1]])
    assert score.labels == tuple(NAMES)
    assert score["Hernia"].value == pytest.approx(EXPECTED[2])
    assert fx.auroc(truth, scores[["Mass", "Edema"]], labels=["Mass"]).value == EXPECTED[1]
    with pytest.raises(fx.InputError, match=r"only one of.*Hernia"):
        fx.auroc(truth, scores[["Mass", "Edema"]])


def test_pandas_indexes_must_agree():
    truth, scores = pd.DataFrame(Y, index=list("abcd")), pd.DataFrame(S, index=list("abcd"))
    score = fx.auroc(truth, scores)
    assert score.row_ids.tolist() == list("abcd")
    with pytest.raises(fx.InputError, match=r"indexes.*row 0 is a in one and d"):
        fx.auroc(truth, scores[::-1])
    with pytest.raises(fx.InputError, match="index of groups"):
        score.bootstrap(groups=pd.Series([1, 1, 2, 2], index=list("dcba")))


def test_the_uncertain_policies():
    y = [0, 1, -1, 1]
    dropped = fx.auroc(y, SMALL_S)
    assert (dropped.value, dropped.counts["n"][0], dropped.counts["uncertain"][0]) == (1, 3, 1)
    assert fx.auroc(y, SMALL_S, uncertain="negative").value == 0.75
    assert fx.auroc([0, -1, 0, 1], SMALL_S, uncertain="positive").value == 0.75
    assert fx.auroc([-1, 1, -1, 1], SMALL_S, uncertain="negative").value == 0.75


@pytest.mark.parametrize(
    "y",
    [
        [0, 1, np.nan, 1],
        [0, 1, None, 1],
        pl.Series([False, True, None, True]),
        pd.Series([0, 1, None, 1], dtype="Int8"),
    ],
)
def test_the_missing_policies(y):
    with pytest.raises(fx.InputError, match=r"NaN in row 2.*missing="):
        fx.auroc(y, SMALL_S)
    assert fx.auroc(y, SMALL_S, missing="drop").value == 1
    assert fx.auroc(y, SMALL_S, missing="negative").value == 0.75


def test_masks_are_kept():
    mask = [False, False, True, False]
    truth, scores = np.ma.array([0, 1, 99, 1], mask=mask), np.ma.array(SMALL_S, mask=mask)
    assert fx.auroc(truth, SMALL_S).value == fx.auroc(truth, scores).value == 1
    with pytest.raises(fx.InputError, match="masked in row 2"):
        fx.auroc(SMALL_Y, scores)


def test_each_label_has_its_own_rows():
    y, s, _, _ = random_study()
    y[np.random.default_rng(0).random(y.shape) < 0.2] = -1
    expected = [
        roc_auc_score(t[t >= 0], column[t >= 0]) for t, column in zip(y.T, s.T, strict=True)
    ]
    assert fx.auroc(y, s).per_label.tolist() == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(
    ("y", "s", "options", "message"),
    [
        (SMALL_Y, [0.2, np.nan, 0.6, 0.9], {"labels": ["Mass"]}, "NaN.* row 1, label 'Mass'"),
        ([-1, 1, -1, 1], SMALL_S, {}, "-1 means uncertain"),
        (SMALL_Y, S[:, :2], {}, "Pass one column"),
        (SMALL_S, SMALL_Y, {}, "truth comes first"),
        (np.array([0, 1, 255, 1], "u1"), SMALL_S, {}, "255 in row 2"),
        ([0, 1, 257, 1], SMALL_S, {}, "257 in row 2"),
        (["no", "yes", "no", "yes"], SMALL_S, {}, "labels=\\['yes'"),
        (SMALL_Y, [1j] * 4, {}, "not a real number"),
        (SMALL_Y, SMALL_S[:3], {}, "4 rows and y_score has 3"),
        ([], [], {}, "empty"),
        ([[0, 1], [1]], S, {}, "differ in length"),
        (Y, S, {"labels": ["a", "b"]}, "2 names"),
        (Y, S, {"labels": ["a", "b", "a"]}, "repeats a"),
        (Y, S, {"average": "mean"}, "'macro'"),
        (Y, S, {"sample_weight": [1, -1, 1, 1]}, r"sample_weight\[1\]"),
        (Y, S, {"sample_weight": [0, 0, 0, 0]}, "0 in every row"),
        (Y, S, {"row_ids": list("abca")}, "repeats a"),
        (Y, S, {"min_positives": 9}, "every label"),
        (Y, S, {"n_threads": 0}, "n_threads"),
    ],
)
def test_bad_input_names_its_cause(y, s, options, message):
    with pytest.raises(fx.InputError, match=message):
        fx.auroc(y, s, **options)


@pytest.mark.parametrize("order", ["C", "F"])
def test_changing_the_inputs_afterwards_changes_nothing(order):
    y, s, _, _ = random_study()
    y, s, w = y.astype("u1", order=order), s.copy(order), np.ones(len(y))
    expected = fx.auroc(y, s, sample_weight=w).bootstrap(n_resamples=64, rng=0).replicates
    score = fx.auroc(y, s, sample_weight=w)
    y[:], s[:], w[:9] = 0, 0, 7
    assert (score.bootstrap(n_resamples=64, rng=0).replicates == expected).all()


def test_numbered_columns_are_matched_by_their_numbers():
    truth, scores = pd.DataFrame(Y), pd.DataFrame(S)
    assert fx.auroc(truth, scores[[2, 0, 1]]).per_label == pytest.approx(EXPECTED)
    assert fx.auroc(truth[[2, 1, 0]], scores).per_label == pytest.approx(EXPECTED[::-1])
    assert fx.auroc(truth, scores, labels=[2, 1, 0]).per_label == pytest.approx(EXPECTED[::-1])


def test_a_series_of_row_ids_must_share_the_index():
    ids = pd.Series(np.arange(len(Y)) + 100)
    with pytest.raises(fx.InputError, match="indexes of y_true and row_ids differ"):
        fx.auroc(pd.DataFrame(Y), S, row_ids=ids[::-1])
    assert fx.auroc(pd.DataFrame(Y, index=ids), S, row_ids=ids).row_ids[0] == 100


@pytest.mark.parametrize("metric", [fx.auroc, fx.partial_auroc, fx.brier])
def test_a_label_that_is_left_out_can_be_picked(metric):
    y, s, _, _ = random_study()
    y[3:, 2] = 0
    rare = metric(y, 1 / (1 + np.exp(-s)), min_positives=5)["2"]
    assert np.isnan([rare.value, rare.bootstrap(n_resamples=64, rng=0).low]).all()
    assert rare.notes == ("Left out, with fewer than 5 positives: 2.",)


def test_decisions_in_place_of_regional_scores_get_a_warning():
    truth = np.random.default_rng(0).random((40, 3, 2)) < 0.4
    with pytest.warns(fx.FastcxrWarning, match="'0', '1' are all 0 or 1"):
        fx.region_auroc(truth, truth)


def test_a_series_of_thresholds_is_matched_by_its_index():
    y, s, _, _ = random_study()
    cuts = pd.Series({2: 0.9, 0: -0.1, 1: 0.5})
    expected = fx.f1(y, s, threshold=[-0.1, 0.5, 0.9]).per_label.tolist()
    for given in (cuts, fx.Thresholds(cuts)):
        assert fx.f1(y, s, threshold=given).per_label.tolist() == expected


def test_curves_and_thresholds_list_their_labels_as_scores_do():
    for make in (fx.auroc, fx.roc_curve, fx.choose_thresholds):
        assert list(make(Y, S, labels=NAMES)) == NAMES


def test_a_tensor_can_name_the_labels():
    assert fx.auroc(Y, S, labels=optional("torch").arange(3) + 1).labels == ("1", "2", "3")


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "longdouble"])
@pytest.mark.parametrize("shape", [(1, 3), (63, 1), (4300, 2), (130, 70), (30_001, 9)])
@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray, lambda a: a[::-1]])
@pytest.mark.filterwarnings("ignore::fastcxr.FastcxrWarning")
def test_a_lone_gap_is_found_wherever_it_lies(dtype, shape, layout):
    rng = np.random.default_rng(0)
    truth, scores = rng.integers(0, 2, shape).astype(dtype), rng.random(shape)
    for gap, cell in zip((-1, np.nan, -1), (0, truth.size // 2, truth.size - 1), strict=True):
        truth.flat[cell] = gap
    truth, scores = layout(truth), layout(scores)
    for options in ({"y_pred": scores, "threshold": 0.5}, {"y_pred": scores >= 0.5}):
        counts = fx.accuracy(truth, **options, missing="drop", n_threads=3).counts
        expected = {
            "uncertain": truth == -1,
            "missing": np.isnan(truth),
            "tp": (truth == 1) & (scores >= 0.5),
            "tn": (truth == 0) & (scores < 0.5),
        }
        for name, cells in expected.items():
            assert counts[name].tolist() == cells.sum(axis=0).tolist()
    scores[-1, -1] = np.nan
    with pytest.raises(fx.InputError, match=f"row {shape[0] - 1}, label '{shape[1] - 1}'"):
        fx.auroc(truth, scores, missing="drop", n_threads=3)


def test_a_label_that_rounds_to_1_is_not_1():
    truth = np.array([0, 1, np.nextafter(np.longdouble(1), 2)])
    with pytest.raises(fx.InputError, match="row 2"):
        fx.auroc(truth, [0.1, 0.2, 0.3])
