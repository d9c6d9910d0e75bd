import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import fastcxr as fx
from fastcxr.stats.inference.formulas import adjusted
from tests.classification.studies import random_study

Y, S, OTHER, PATIENT = random_study()
FIRST, SECOND = fx.auroc(Y, S), fx.auroc(Y, OTHER)
OPTIONS = {"groups": PATIENT, "n_resamples": 999, "rng": 0}


def test_replicates_are_paired():
    gap = fx.compare(FIRST, SECOND, method="percentile", **OPTIONS)
    expected = FIRST.bootstrap(**OPTIONS).replicates - SECOND.bootstrap(**OPTIONS).replicates
    assert_allclose(gap.replicates, expected)
    assert gap.value == FIRST.value - SECOND.value
    assert gap.p_value == 2 * (min((expected <= 0).sum(), (expected >= 0).sum()) + 1) / 1000


def test_a_p_value_is_never_zero():
    with pytest.warns(fx.FastcxrWarning):
        backwards = fx.auroc(Y, -S)
    assert fx.compare(FIRST, backwards, method="percentile", **OPTIONS).p_value == 2 / 1000


def test_adjustments():
    p = np.array([0.01, 0.04, np.nan, 0.03, 0.005, 0.6])
    assert_allclose(adjusted(p, "holm"), [0.04, 0.09, np.nan, 0.09, 0.025, 0.6])
    defined = ~np.isnan(p)
    assert_allclose(adjusted(p, "bh")[defined], stats.false_discovery_control(p[defined]))
    gap = fx.compare(FIRST, SECOND, adjust="bh", **OPTIONS)
    assert_allclose(
        gap.per_label_p_value, stats.false_discovery_control(gap.per_label_unadjusted_p_value)
    )
    assert gap["1"].p_value == gap.per_label_p_value[1]


def test_too_few_resamples_for_the_adjustment():
    with pytest.warns(fx.FastcxrWarning, match="no label can be significant.*120"):
        fx.compare(FIRST, SECOND, n_resamples=100, rng=0, adjust="holm", method="percentile")


def test_non_inferiority_follows_the_interval_and_the_metric_s_direction():
    gap = fx.compare(FIRST, SECOND, **OPTIONS)
    assert gap.low < 0
    assert gap.with_options(margin=-1.1 * gap.low).non_inferior
    assert not gap.with_options(margin=-0.9 * gap.low).non_inferior
    good, bad = (fx.brier(Y, 1 / (1 + np.exp(-s))) for s in (S, -S))
    assert fx.compare(good, bad, margin=0.01, **OPTIONS).non_inferior
    assert not fx.compare(bad, good, margin=0.01, **OPTIONS).non_inferior


def test_labels_are_matched_by_name():
    first = fx.auroc(Y, S, labels=list("abc"))
    second = fx.auroc(Y[:, [2, 0]], OTHER[:, [2, 0]], labels=list("ca"))
    with pytest.raises(fx.InputError, match="lacks 'b'"):
        fx.compare(first, second, **OPTIONS)
    gap = fx.compare(first[["a", "c"]], second, **OPTIONS)
    assert gap.labels == ("a", "c")
    assert gap.value == pytest.approx((FIRST.per_label - SECOND.per_label)[[0, 2]].mean())


def test_a_gap_covers_the_labels_defined_in_both_subgroups():
    y, sex = Y.copy(), np.where(PATIENT % 2, "F", "M")
    y[sex == "M", 2] = 0
    with pytest.warns(fx.FastcxrWarning, match="in subgroup M for '2'"):
        parts = fx.auroc(y, S).by(sex)
    gap = fx.compare(parts["F"], parts["M"], **OPTIONS)
    women, men = (fx.auroc(y[sex == letter, :2], S[sex == letter, :2]).value for letter in "FM")
    assert gap.value == pytest.approx(women - men)
    assert_allclose(gap.replicates, gap.per_label_replicates[:, :2].mean(axis=1), atol=1e-15)
    assert "2 of 3" in repr(gap)
    assert parts["F"].counts["n"][0] == (sex == "F").sum()


def test_other_rows_are_refused():
    ids = np.arange(len(Y))
    with pytest.raises(fx.InputError, match="400 and 399 rows"):
        fx.compare(FIRST, fx.auroc(Y[1:], S[1:]))
    with pytest.raises(fx.InputError, match="0 and 399 in row 0"):
        fx.compare(fx.auroc(Y, S, row_ids=ids), fx.auroc(Y[::-1], S[::-1], row_ids=ids[::-1]))
    with pytest.raises(fx.InputError, match="not for differences"):
        fx.compare(FIRST, SECOND, method="logit")


def test_one_label_keeps_its_adjustment_when_options_change():
    gap = fx.compare(FIRST, SECOND, adjust="holm", simultaneous=True, **OPTIONS)
    for label in gap:
        one = gap[label].with_options(confidence_level=0.9)
        assert one.p_value == gap[label].p_value
        assert one.low == gap.with_options(confidence_level=0.9)[label].low


def test_a_label_that_one_side_leaves_out_leaves_both_pooled_values():
    with pytest.warns(fx.FastcxrWarning, match="No threshold"):
        model = fx.f1(Y, S, threshold={0: 1, 1: 1, 2: np.nan}, average="micro")
    gap = fx.compare(model, fx.f1(Y, S >= 1, average="micro"), **OPTIONS)
    assert (gap.value, gap.p_value) == (0, 1)
    assert "Left out, with no threshold: 2." in gap.notes


def test_two_single_labels_are_named():
    gap = fx.compare(FIRST["0"], FIRST["1"], **OPTIONS)
    assert gap.notes == ("This is label '0' minus label '1'.",)


def test_a_loss_of_exactly_the_margin_counts_against_non_inferiority():
    truth, found = np.ones(20), np.arange(20)
    worse, better = fx.sensitivity(truth, found < 15), fx.sensitivity(truth, found < 16)
    gap = fx.compare(worse, better, margin=0.05, method="percentile", n_resamples=999, rng=0)
    missed = np.round(-20 * gap.replicates)
    assert gap.non_inferiority_p_value == ((missed >= 1).sum() + 1) / 1000


def test_agreement_on_a_few_patients_shows_no_non_inferiority():
    reads = fx.sensitivity([1] * 10, [1] * 8 + [0] * 2)
    assert not fx.compare(reads, reads, margin=0.01, rng=0).non_inferior
    gap = fx.compare(reads, fx.sensitivity([1] * 10, [1] * 8 + [0] * 2), margin=0.05, rng=0)
    assert gap.p_value == 1 and not gap.non_inferior
    assert gap.low == pytest.approx(-3 / 11, abs=0.01)  # the rule of three


def test_the_image_is_the_default_group_whichever_side_knows_it():
    found = np.random.default_rng(0).random((3, 60, 14)) < 0.3
    by_image, plain = (
        fx.report_f1(found[0], generated, labels="chexbert", example=example)["Mic-F1-14"]
        for generated, example in ((found[1], np.arange(60) // 3), (found[2], None))
    )
    one, other = (by_image - plain).bootstrap(rng=0), (plain - by_image).bootstrap(rng=0)
    assert_allclose(one.replicates, -other.replicates)
    assert other.settings["n_groups"] == 20


def test_a_gap_without_labels_shows_each_sides_rows():
    parts = fx.from_values(np.arange(90.0), name="m").by(np.arange(90) % 3 == 0)
    assert "30 vs 60" in fx.compare(parts[True], parts[False], rng=0).to_text()
