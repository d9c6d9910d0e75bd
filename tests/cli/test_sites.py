"""`fastcxr sites` and `evaluate(paired=False)` give what `compare(paired=False)` gives."""

import json
import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import fastcxr as fx
from fastcxr.cli.app import run_app

RNG = np.random.default_rng(0)
LABELS = {"here": ["Edema", "Mass", "Nodule"], "there": ["Mass", "Edema"]}
TRUTH = {"here": RNG.integers(0, 2, (600, 3)), "there": RNG.integers(0, 2, (300, 2))}
PATIENT = {"here": np.arange(600) // 2, "there": np.arange(300) // 3}
SCORES = {(site, m): RNG.normal(truth) for site, truth in TRUTH.items() for m in "ab"}
DRAWS = {"n_resamples": 100, "rng": 0}
APART = {"paired": False, "groups": (PATIENT["there"], PATIENT["here"])}
BOTH = "--site H='here.csv here/a.csv' --site T='there.csv there/a.csv'"

pytestmark = pytest.mark.filterwarnings("ignore::fastcxr.FastcxrWarning")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for (site, model), values in SCORES.items():
        Path(site).mkdir(exist_ok=True)
        ids = np.arange(len(values))
        truth = pl.DataFrame(TRUTH[site], LABELS[site])
        truth.with_columns(id=ids, patient_id=PATIENT[site], half=ids % 2).write_csv(f"{site}.csv")
        pl.DataFrame(values, LABELS[site]).with_columns(id=ids).write_csv(f"{site}/{model}.csv")


@pytest.fixture
def sites(capsys):
    def run(line, status=0, labels="--labels Edema,Mass"):
        line += f" {labels}" * (line.startswith("classify") and "--labels" not in line)
        words = shlex.split(f"sites {line} --n-resamples 100 --format json")
        assert run_app(words) == status
        output = capsys.readouterr()
        return output.err if status else json.loads(output.out)

    return run


def score(site, model="a", metric=fx.auroc, **options):
    whole = metric(TRUTH[site], SCORES[site, model], labels=LABELS[site], **options)
    return whole[["Edema", "Mass"]]


def assert_holds(rows, expected, model, baseline=None):
    by_label = {r["label"]: r for r in rows if (r["model"], r.get("baseline")) == (model, baseline)}
    wanted = expected.to_table().rows
    assert len(by_label) == len(wanted)
    for row in wanted:
        for column in {"value", "low", "high", "p_value"} & row.keys():
            assert by_label[row["label"]][column] == pytest.approx(row[column], abs=1e-12)


def test_the_command_and_python_give_each_site_and_the_unpaired_difference(sites):
    result = sites(f"classify {BOTH} --adjust holm")
    scores = {"H": score("here"), "T": score("there")}
    table = fx.evaluate(
        scores, baseline="H", paired=False, groups=[*PATIENT.values()], adjust="holm", **DRAWS
    )
    gap = fx.compare(score("there"), score("here"), adjust="holm", **APART, **DRAWS)
    for rows in (result["rows"], table.rows):
        assert_holds(rows, score("here").bootstrap(groups=PATIENT["here"], **DRAWS), "H")
        assert_holds(rows, score("there").bootstrap(groups=PATIENT["there"], **DRAWS), "T")
        assert_holds(rows, gap, "T", "H")
    assert len(result["settings"]["inputs"]) == 4
    for notes in (result["notes"], table.notes):
        assert not any("different settings" in note for note in notes)


def test_options_hold_for_their_own_site_or_for_all(sites):
    rows = sites(
        "classify --metric f1 --relative --baseline T --site H='here.csv here/a.csv --threshold 0' "
        "--site T='there.csv there/a.csv --threshold 1'"
    )["rows"]
    here, there = score("here", "a", fx.f1, threshold=0), score("there", "a", fx.f1, threshold=1)
    apart = {"paired": False, "groups": [*PATIENT.values()]}
    assert_holds(rows, fx.compare(here, there, relative=True, **apart, **DRAWS), "H", "T")


def test_several_models_are_matched_by_name(sites):
    rows = sites(
        "classify --site H='here.csv here/a.csv here/b.csv' "
        "--site T='there.csv there/a.csv there/b.csv' --delong"
    )["rows"]
    for model in "ab":
        gap = fx.delong(score("there", model), score("here", model), **APART)
        assert_holds([row for row in rows if row["task"] == model], gap, "T", "H")


def test_the_same_runs_pair_across_sites(sites):
    rows = sites(
        "classify --site H='here.csv --model m=here/*.csv' "
        "--site T='there.csv --model m=there/*.csv'"
    )["rows"]
    here, there = (fx.mean({m: score(site, m) for m in "ab"}, over="runs") for site in TRUTH)
    assert_holds(rows, fx.compare(there, here, **APART, **DRAWS), "T", "H")


def test_names_that_differ_in_case_are_one_finding():
    lower = fx.auroc(TRUTH["there"], SCORES["there", "a"], labels=["mass", "EDEMA"])
    table = fx.evaluate({"H": score("here"), "T": lower}, baseline="H", paired=False, **DRAWS)
    gap = fx.compare(score("there"), score("here"), paired=False, **DRAWS)
    assert_holds(table.rows, gap, "T", "H")


def test_the_means_subtract_where_a_site_has_no_positives_of_a_finding():
    no_mass = fx.auroc(TRUTH["there"] * [0, 1], SCORES["there", "a"], labels=LABELS["there"])
    table = fx.evaluate({"H": score("here"), "T": no_mass}, baseline="H", paired=False, **DRAWS)
    here, there, gap = (row["value"] for row in table.rows if row["label"] is None)
    assert (here, gap) == pytest.approx((score("here")["Edema"].value, there - here))
    assert "Left out, with no value at T: Mass." in table.notes


def test_a_site_may_read_its_truth_in_its_own_way_but_not_the_metric(sites):
    line = "classify --site H='here.csv here/a.csv' --site Z='there.csv there/b.csv {}'"
    notes = sites(line.format("--uncertain positive"))["notes"]
    assert sum("were scored with different settings (uncertain)" in note for note in notes) == 1
    assert "average" in sites(line.format("--average micro"), status=2)


def test_a_site_that_lacks_a_finding_stops_until_labels_are_chosen(sites):
    assert "--labels Edema,Mass" in sites(f"classify {BOTH}", status=2, labels="")


def test_a_frequent_label_is_frequent_at_every_site_and_plans_cover_both(sites):
    positives = [len(set(PATIENT["there"][column == 1])) for column in TRUTH["there"].T]
    assert positives[0] != positives[1]
    label = LABELS["there"][np.argmax(positives)]
    rows = sites(f"classify {BOTH} --min-patients {max(positives)} --plan-difference 0.05")["rows"]
    gap = fx.compare(score("there")[label], score("here")[label], **APART, **DRAWS)
    assert rows[-1]["value"] == pytest.approx(gap.value)
    expected = 400 * ((1.96 + 0.8416) * gap.standard_error / 0.05) ** 2
    assert rows[-1]["patients_needed"] == pytest.approx(expected, rel=0.04)


def test_one_file_of_thresholds_is_one_rule_for_labels_in_any_order(sites):
    cuts = fx.choose_thresholds(TRUTH["here"], SCORES["here", "b"], labels=LABELS["here"])
    cuts.save("cuts.json")
    result = sites(f"classify {BOTH} --threshold cuts.json --metric f1")
    assert_holds(
        result["rows"],
        score("there", "a", fx.f1, threshold=cuts).bootstrap(groups=PATIENT["there"], **DRAWS),
        "T",
    )
    assert not any("different settings" in note for note in result["notes"])


def test_patients_in_two_parts_of_one_file_are_refused(sites):
    halves = (f"--site {half}='here.csv here/a.csv --where half={half}'" for half in "01")
    assert "share 300 patients" in sites(f"classify {' '.join(halves)}", status=2)
    first, second = (f"'here.csv here/a.csv --where {ids}'" for ids in ("id<300", "id>=300"))
    rows = sites(f"classify --site A={first} --site B={second}")["rows"]
    assert {row["n"] for row in rows if not row.get("baseline")} == {300}


def test_a_site_keeps_the_backslashes_of_a_path(sites):
    path = Path(r"there\b.csv")  # a folder on Windows, and part of the name elsewhere
    path.write_text(Path("there/a.csv").read_text())
    given = sites(f"classify --site H='here.csv here/a.csv' --site T='there.csv {path}'")
    assert given["rows"] == sites(f"classify {BOTH}")["rows"]


def test_images_beside_patients_are_not_all_called_images():
    groups = (None, PATIENT["here"])
    gap = fx.compare(score("there"), score("here"), paired=False, groups=groups, **DRAWS)
    assert "600 groups" in gap.methods()


def test_a_footnote_names_the_site_whose_rules_it_gives():
    truth = fx.Boxes([[0, 0, 10, 10]], format="xywh", image=["a"])
    found = fx.Boxes([[0, 0, 10, 8]], format="xywh", image=["a"], score=[1])
    by_site = {
        site: fx.mean_average_precision(truth, found, protocol=protocol)
        for site, protocol in (("H", "voc"), ("T", "coco"))
    }
    text = str(fx.evaluate(by_site, paired=False, n_resamples=0))
    assert "Protocol for mAP of H: voc." in text
    assert "The mAP of T: the mean over IoU 0.5 to 0.95" in text


def test_reports_are_compared_across_sites(sites):
    words, texts = np.array(["no", "mild", "left", "edema", "effusion", "seen"]), {}
    for site in "xy":
        texts[site] = [[" ".join(RNG.choice(words, 8)) for _ in range(80)] for _ in range(2)]
        for role, reports in zip(("true", "made"), texts[site], strict=True):
            pl.DataFrame({"id": range(80), "report": reports}).write_csv(f"{site}_{role}.csv")
    rows = sites(
        "reports --metric cider --site X='x_true.csv x_made.csv' --site Y='y_true.csv y_made.csv'"
    )["rows"]
    gap = next(row for row in rows if row["baseline"])
    assert gap["value"] == pytest.approx(fx.cider(*texts["y"]).value - fx.cider(*texts["x"]).value)
    assert gap["low"] < gap["value"] < gap["high"]


@pytest.mark.parametrize(
    ("line", "said"),
    [
        (f"split {BOTH}", "split is no command that scores"),
        ("classify --site H='here.csv here/a.csv'", "twice or more"),
        (f"classify {BOTH} --site H=here.csv", "different names"),
        (f"classify {BOTH} --baseline Z", "--baseline Z is not known"),
        (f"classify {BOTH} --by half", "takes no --by"),
        (f"classify {BOTH} --per-row rows.csv", "--per-row is for one test set"),
        (f"classify {BOTH} --method mcnemar", "is for the same rows"),
        (f"classify {BOTH} --output here.csv", "one of the inputs"),
        (f"classify {BOTH} --typo", "--typo"),
        (f"classify {BOTH} --site Z='here.csv here/b.csv --seed 3'", "--seed is for all the sites"),
        (f"classify {BOTH} --site Z='here.csv here/b.csv --seed=0'", "--seed is for all the sites"),
        (f"classify {BOTH} --site Z='here.csv here/b.csv --relative'", "Move it out of --site Z"),
        (
            f"classify {BOTH} --where half=0 --site Z='here.csv here/b.csv --where half=1'",
            "--where is given for all the sites, and again in --site Z",
        ),
        (
            "classify --site H='here.csv here/a.csv here/b.csv' "
            "--site T='there.csv there/b.csv there/a.csv'",
            "in one order",
        ),
        (
            "classify --site H='here.csv --model old=here/a.csv' "
            "--site T='there.csv --model new=there/b.csv'",
            "Name them alike",
        ),
        (
            "classify --site H='here.csv --model m=here/*.csv' "
            "--site T='there.csv --model m=there/a.csv'",
            "The runs of m are a, b at H, and a at T",
        ),
        (
            "classify --site H='here.csv here/a.csv --labels Edema' "
            "--site T='there.csv there/a.csv --labels Mass'",
            "H lacks 'Mass'",
        ),
        (f"classify {BOTH} --site Z='here.csv here/b.csv --delong'", "--delong is for all"),
        (f"classify {BOTH} --site Z='here.csv gone.csv'", "Z: gone.csv"),
        (f'classify {BOTH} --site "Z=it\'s.csv"', "quote that is not closed"),
        (f"classify {BOTH} --site Z='here.csv here/a.csv here/b.csv'", "Name them alike"),
        (
            "classify --site H='here.csv here/a.csv' "
            "--site Z='there.csv there/a.csv --metric f1 --threshold 0'",
            "same metrics",
        ),
    ],
)
def test_mistakes_are_named(sites, line, said):
    assert said in sites(line, status=2)


@pytest.mark.parametrize(
    ("options", "said"),
    [({"groups": PATIENT["here"]}, "one for each of H, T"), ({"by": {"a": [1]}}, "one test set")],
)
def test_python_refuses_what_is_for_one_test_set(options, said):
    with pytest.raises(fx.InputError, match=said):
        fx.evaluate({"H": score("here"), "T": score("there")}, paired=False, **options)


def test_each_site_keeps_its_own_strata():
    strata = [patients % 2 for patients in PATIENT.values()]
    by_site = {"H": score("here"), "T": score("there")}
    table = fx.evaluate(
        by_site, baseline="H", paired=False, groups=[*PATIENT.values()], strata=strata, **DRAWS
    )
    gap = fx.compare(by_site["T"], by_site["H"], strata=strata[::-1], **APART, **DRAWS)
    assert_holds(table.rows, gap, "T", "H")


def dice(n_normal, **options):
    """Of 20 images with a false or a partly true region, the first are normal."""
    truth, found = np.zeros((2, 20, 8, 8), bool)
    truth[n_normal:, :4], found[:, 2:6] = True, True
    return fx.mask_overlap(truth, found).mean_dice(**options)


def test_normal_images_at_one_site_alone_are_a_case_mix_and_no_other_rule():
    table = fx.evaluate({"A": dice(0), "B": dice(10)}, baseline="A", paired=False, n_resamples=0)
    kinds = {note.kind for note in table.notes}
    assert "case_mix" in kinds
    assert "other_rules" not in kinds
    assert table.rows[-1]["value"] == pytest.approx(0.25 - 0.5)


def test_sites_that_leave_out_different_kinds_of_rows_stop():
    by_site = {"A": dice(5, skip="empty_truth"), "B": dice(10)}
    with pytest.raises(fx.InputError, match="skip='empty_truth'"):
        fx.evaluate(by_site, baseline="A", paired=False, n_resamples=0)
