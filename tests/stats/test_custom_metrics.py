import math
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import balanced_accuracy_score, recall_score

import fastcxr as fx

RNG = np.random.default_rng(0)
TRUTH = (RNG.random((400, 3)) < 0.4).astype(int)
SAID = np.where(RNG.random(TRUTH.shape) < 0.75, TRUTH, 1 - TRUTH)
PATIENT, LABELS = np.arange(400) // 2, ["Edema", "Mass", "Hernia"]
DRAWS = {"groups": PATIENT, "n_resamples": 40, "rng": 1, "method": "percentile"}
SENS, SPEC = (rate(TRUTH, SAID, labels=LABELS) for rate in (fx.sensitivity, fx.specificity))
NUMBERS = RNG.gamma(2, size=(400, 2))


def test_arithmetic_equals_scikit_learn_on_the_same_draws():
    def slow(truth, said):
        return [balanced_accuracy_score(*pair) for pair in zip(truth.T, said.T, strict=True)]

    ours, theirs = ((SENS + SPEC) / 2).bootstrap(**DRAWS), fx.bootstrap(slow, TRUTH, SAID, **DRAWS)
    assert_allclose(ours.per_label_replicates, theirs.per_label_replicates)
    assert_allclose([ours.value, ours.low, ours.high], [theirs.value, theirs.low, theirs.high])


def test_a_likelihood_ratio_is_not_cut_off_at_1():
    ratio = fx.combine(lambda se, sp: se / (1 - sp), SENS, SPEC, name="LR+")
    interval = pickle.loads(pickle.dumps(ratio)).bootstrap(groups=PATIENT, rng=0)
    assert ratio.value == SENS.value / (1 - SPEC.value)
    assert 2 < interval.low < ratio.value < interval.high < 4
    recall, false_alarm = (recall_score(y[:, 1], SAID[:, 1]) for y in (TRUTH, 1 - TRUTH))
    assert ratio["Mass"].value == pytest.approx(recall / false_alarm)


def test_values_and_sums_equal_the_slow_bootstrap():
    mean = fx.from_values(NUMBERS[:, 0], name="GREEN").bootstrap(**DRAWS)
    assert_allclose(mean.replicates, fx.bootstrap(np.mean, NUMBERS[:, 0], **DRAWS).replicates)
    ratio = fx.from_sums(NUMBERS, lambda s: s[..., 0] / s[..., 1], name="ratio").bootstrap(**DRAWS)
    slow = fx.bootstrap(lambda a: a[:, 0].sum() / a[:, 1].sum(), NUMBERS, **DRAWS)
    assert_allclose(ratio.replicates, slow.replicates)


def test_values_take_a_frames_names_and_leave_out_masked_cells():
    frame = pd.DataFrame({"id": ["x", "y"], "a": [1.0, 3.0], "b": [5.0, 9.0]})
    score = fx.from_values(frame, name="m", labels=["b", "a"])
    assert (score.labels, score.per_label.tolist(), score.value) == (("b", "a"), [7, 2], 4.5)
    assert fx.from_values(np.ma.masked_invalid([1, np.nan, 5]), name="m").value == 3


def test_labels_are_matched_by_name_and_an_undefined_one_leaves_every_average():
    assert_allclose((SENS - SPEC[LABELS[::-1]]).per_label, SENS.per_label - SPEC.per_label)
    truth = TRUTH * [1, 1, 0]
    with pytest.warns(fx.FastcxrWarning):
        balanced = (fx.sensitivity(truth, SAID) + fx.specificity(truth, SAID)) / 2
    assert balanced.value == pytest.approx(((SENS + SPEC) / 2).per_label[:2].mean())
    assert "coverage" in [note.kind for note in balanced.notes]


def test_subgroups_keep_their_own_rows_in_a_formula():
    odd, even = (SENS.by(PATIENT % 2)[key] for key in (1, 0))
    assert_allclose(
        (odd - even).bootstrap(**DRAWS).replicates, fx.compare(odd, even, **DRAWS).replicates
    )


@pytest.mark.parametrize(
    ("make", "name", "bounds", "higher_is_better"),
    [
        (lambda: (SENS + SPEC) / 2, "(sensitivity + specificity) / 2", (0, 1), True),
        (lambda: 1 - SPEC, "1 - specificity", (0, 1), False),
        (lambda: SENS - SPEC, "sensitivity - specificity", (-1, 1), None),
        (lambda: SENS / (1 - SPEC), "sensitivity / (1 - specificity)", (0, math.inf), True),
        (lambda: -SENS * SPEC, "(-1 * sensitivity) * specificity", (-1, 0), False),
        (lambda: sum([SENS, SPEC]) - 1, "sensitivity + specificity - 1", (-1, 1), True),
    ],
)
def test_what_arithmetic_knows_of_its_result(make, name, bounds, higher_is_better):
    info = make()._info
    assert (info.name, info.bounds, info.higher_is_better) == (name, bounds, higher_is_better)


def test_scores_order_round_and_take_lists_of_labels():
    assert max([SENS, SPEC]).value == max(SENS.value, SPEC.value)
    assert 0.5 < SENS <= SENS
    assert round(SENS, 3) == round(SENS.value, 3)
    assert SENS[["Hernia", "Edema"]].value == pytest.approx(SENS.per_label[[2, 0]].mean())
    with pytest.raises(fx.InputError, match="NaN"):
        max(SENS, math.nan)


def test_a_users_name_borrows_nothing_and_its_unit_is_stored(tmp_path):
    def accuracy(truth, said):
        return np.mean(truth == said)

    assert "IoU" not in fx.bootstrap(accuracy, TRUTH, SAID, **DRAWS).methods()
    fx.from_values(NUMBERS[:, 0] / 10, name="auroc", unit="years").save(tmp_path / "custom.json")
    text = fx.Table.load(tmp_path / "custom.json").to_text(percent=True)
    assert "auroc (years)" in text
    assert "%" not in text


def test_the_direction_decides_non_inferiority_and_must_be_stated():
    def worse_by_1(**direction):
        sides = (
            fx.from_values(values, name="e", **direction) for values in np.add(NUMBERS, [1, 0]).T
        )
        return fx.compare(*sides, margin=0.1, rng=0).non_inferior

    assert worse_by_1(higher_is_better=True)
    assert not worse_by_1(higher_is_better=False)
    with pytest.raises(fx.InputError, match="higher_is_better="):
        worse_by_1()


def test_dicts_of_scores_are_compared_key_by_key():
    other = {"sp": fx.specificity(TRUTH, TRUTH * SAID, labels=LABELS), "se": 0.9 * SENS}
    with pytest.warns(fx.FastcxrWarning):
        both = fx.compare({"se": SENS, "sp": other["sp"] * 0.5}, other, **DRAWS)
    assert_allclose(both["se"].replicates, 0.1 * SENS.bootstrap(**DRAWS).replicates)
    assert len(fx.Table.concat([both]).rows) == 8


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: fx.from_values([1, np.nan], name="m"), r"values\[1\] is nan"),
        (lambda: fx.from_values([1, 2], name="m", bounds=(0, 1)), "outside bounds"),
        (lambda: fx.from_values([1, 2], name="m", bounds=(1, 0)), "two rising"),
        (lambda: fx.from_sums(NUMBERS[:, 0], np.sum, name="m"), r"Pass \(rows, k\)"),
        (lambda: fx.from_sums(NUMBERS, lambda s: s[0] / s[1], name="m"), "returns shape"),
        (lambda: fx.from_sums(NUMBERS, lambda s: s[..., 0] / s.sum(), name="m"), "the others"),
        (lambda: fx.combine(lambda a, b: max(a, b), SENS, SPEC, name="m"), "elementwise"),
        (lambda: fx.combine(lambda a: a / a.mean(), SENS, name="m"), "the others"),
        (lambda: fx.combine(np.add, SENS, SPEC, name="m", bounds=(0, 1)), "outside bounds"),
        (lambda: fx.combine(np.add, SENS, 1, name="m"), "takes Scores"),
        (lambda: SENS + SPEC[LABELS[:2]], "Pick the same"),
        (lambda: SENS + fx.npv(TRUTH[1:], SAID[1:], labels=LABELS), "400 and 399 rows"),
        (lambda: SENS + fx.npv(TRUTH[::-1], SAID[::-1], labels=LABELS), "truths that differ"),
        (lambda: fx.compare(SENS, fx.npv(TRUTH[::-1], SAID, labels=LABELS)), "truths that differ"),
        (lambda: fx.delong(*(fx.auroc(y, NUMBERS[:, 0]) for y in TRUTH.T[:2])), "truths that"),
        (lambda: fx.compare({"a": SENS}, {"b": SENS}), "keys"),
        (lambda: SENS * math.nan, "finite"),
    ],
)
def test_a_mistake_is_named(make, cause):
    with pytest.raises(fx.InputError, match=cause):
        make()


def test_a_long_formula_has_a_short_title():
    total = sum([fx.from_values([1.0, 3.0], name="Error")] * 60)
    assert total.value == 120 and max(map(len, total.to_text().splitlines())) < 60


@pytest.mark.parametrize("amounts", [[1], [128, 129], [257], [258], [1, -1], [1, 0.5], [2**40, 1]])
@pytest.mark.parametrize("n_rows", [3, 32_640, 33_000])
def test_sums_are_exact_at_the_largest_counts(amounts, n_rows):
    statistics = np.column_stack([np.resize(amounts, n_rows), np.ones(n_rows)])
    counts = np.stack([np.full(n_rows, 255), np.arange(n_rows) % 256])
    total = fx.from_sums(statistics, lambda sums: sums[..., 0] + sums[..., 1], name="total")
    expected = [math.fsum(row * statistics.sum(axis=1)) for row in counts]
    assert_allclose(total.reweight(counts).value, expected, rtol=1e-12)


def test_a_formula_gets_its_sums_in_the_order_that_compiled_code_expects():
    def quotient(sums):
        pairs = sums.view(np.complex128)[..., 0]  # which needs the two sums side by side
        return pairs.real / pairs.imag

    statistics = np.random.default_rng(0).random((50, 2))
    counts = np.random.default_rng(1).poisson(1, (5, 50))
    sums = counts @ statistics
    score = fx.from_sums(statistics, quotient, name="Quotient")
    assert score.reweight(counts).value == pytest.approx(sums[:, 0] / sums[:, 1])
