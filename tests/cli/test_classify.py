import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import fastcxr as fx
from fastcxr.cli.app import COMMANDS, run_app
from tests.conftest import optional

LABELS = ["Edema", "Mass"]
KEYS = ("model", "metric", "label", "baseline", "by", "subgroup", "baseline_subgroup")

_random = np.random.default_rng(0)
IDS = np.array([f"im{row}.png" for row in _random.permutation(300)])
PATIENT, SEX = np.arange(300) // 3, np.where(np.arange(300) < 120, "F", "M")
Y = _random.integers(0, 2, (300, 2))
OLD, NEW = (1 / (1 + np.exp(-gain * Y - _random.normal(size=Y.shape))) for gain in (1, 2))


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    about = {"patient_id": PATIENT, "sex": SEX}
    for name, values in {"truth": Y, "old": OLD, "new": NEW, "reader": (NEW > 0.6) * 1}.items():
        columns = {"id": IDS} | dict(zip(LABELS, values.T, strict=True))
        frame = pl.DataFrame(columns | about) if name == "truth" else pl.DataFrame(columns)[::-1]
        frame.write_csv(f"{name}.csv")


@pytest.fixture
def classify(capsys):
    def run(line, *paths):
        status = run_app(["classify", *map(str, paths), *line.split(), "--format", "json"])
        output = capsys.readouterr()
        assert status == 0, output.err
        return json.loads(output.out) | {"messages": output.err}

    return run


def row_of(result, **wanted):
    wanted = dict.fromkeys(KEYS[2:]) | wanted
    [row] = [row for row in result["rows"] if all(row.get(k) == v for k, v in wanted.items())]
    return row


def assert_same(row, interval):
    assert (row["value"], row["low"], row["high"]) == (interval.value, interval.low, interval.high)
    assert row.get("p_value") == interval.p_value


def test_models_subgroups_and_gaps_are_the_librarys(classify):
    result = classify("truth.csv old.csv new.csv --by sex --metric auroc,brier --n-resamples 200")
    assert len({tuple(row.get(key) for key in KEYS) for row in result["rows"]}) == len(
        result["rows"]
    )
    old, new = (fx.auroc(Y, scores, labels=LABELS) for scores in (OLD, NEW))
    draws = {"groups": PATIENT, "n_resamples": 200, "rng": 0}
    place = {"model": "new", "metric": "auroc"}
    assert_same(row_of(result, **place), new.bootstrap(**draws))
    assert_same(row_of(result, **place, baseline="old"), fx.compare(new, old, **draws))
    women, men = new.by(SEX).values()
    place |= {"by": "sex", "subgroup": "F", "label": "Mass"}
    assert_same(row_of(result, **place), women.bootstrap(**draws)["Mass"])
    gap = fx.compare(women, men, **draws)["Mass"]
    assert_same(row_of(result, **place, baseline_subgroup="M"), gap)
    assert "Resampling by patient" in result["messages"]
    with open("truth.csv", "rb") as stream:
        digest = hashlib.sha256(stream.read()).hexdigest()
    assert result["settings"]["inputs"][0] == {"path": "truth.csv", "sha256": digest}


def test_interval_options_reach_the_library(classify):
    score = fx.auroc(Y, OLD, labels=LABELS, row_ids=IDS)
    flags = "--resample-by image --seed 5 --method basic --confidence-level 0.9 --n-resamples 99"
    expected = score.bootstrap(rng=5, method="basic", confidence_level=0.9, n_resamples=99)
    assert_same(row_of(classify(f"truth.csv old.csv {flags}")), expected)
    assert_same(row_of(classify("truth.csv old.csv --delong")), fx.delong(score, groups=PATIENT))
    bare = row_of(classify("truth.csv new.csv old.csv --n-resamples 0"), baseline="new")
    assert bare["low"] is None
    assert bare["value"] == pytest.approx(score.value - fx.auroc(Y, NEW).value)
    logit = classify("truth.csv old.csv new.csv --method logit --margin 0.02 --adjust holm")
    assert row_of(logit, baseline="old")["non_inferior"] is True


@pytest.mark.parametrize(
    ("metric", "keywords"),
    [
        ("average_precision", {"average": "micro"}),
        ("partial_auroc", {"max_fpr": 0.3}),
        ("sensitivity_at_specificity", {"specificity": 0.7}),
        ("specificity_at_sensitivity", {"sensitivity": 0.7}),
        ("calibration_error", {"bins": 4}),
        ("f1", {"threshold": 0.7, "average": "samples", "zero_division": 1}),
        *((name, {"threshold": 0.6}) for name in ("ppv", "npv", "mcc", "exact_match")),
    ],
)
def test_flags_mirror_keywords(metric, keywords, classify):
    flags = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in keywords.items())
    result = classify(f"truth.csv old.csv --metric {metric} --n-resamples 0 {flags}")
    assert row_of(result)["value"] == getattr(fx, metric)(Y, OLD, **keywords).value


def test_thresholds_are_fitted_saved_and_applied_but_not_to_a_reader(classify):
    fit = "--choose-thresholds sensitivity --target 0.8 --save-thresholds cuts.json"
    fitted = classify(f"truth.csv old.csv {fit} --n-resamples 0")
    cuts = fx.choose_thresholds(Y, OLD, labels=LABELS, criterion="sensitivity", target=0.8)
    assert row_of(fitted, metric="sensitivity", label="Mass")["threshold"] == cuts["Mass"]
    used = classify("truth.csv reader.csv old.csv --threshold cuts.json --metric f1 --where sex=F")
    assert row_of(used, model="old")["value"] == fx.f1(Y[:120], cuts.apply(OLD[:120])).value
    low = classify("truth.csv reader.csv old.csv --threshold 0 --metric f1 --n-resamples 0")
    assert row_of(low, model="reader")["value"] == fx.f1(Y, NEW > 0.6).value


def test_regions_of_made_up_rows_under_the_header_of_chest_imagenome(classify):
    truth, scores = Y.reshape(100, 3, 2), OLD.reshape(100, 3, 2)
    regions, present = ["left lung", "right lung", "spine"], np.ones((100, 3), bool)
    present[::7, 2] = False
    header = [
        "patient_id",
        "study_id",
        "image_id",
        "row_id",
        "bbox",
        "relation",
        "label_name",
        "categoryID",
    ]
    gold = [
        (i // 2, i, f"im{i}.dcm", 0, regions[r], truth[i, r, f], LABELS[f], "disease")
        for i, r, f in np.ndindex(truth.shape)
        if truth[i, r, f] or not r + f
    ]
    pl.DataFrame(gold, header, orient="row").write_csv("gold.txt", separator="\t")
    rows = [(f"im{i}", regions[r].title(), *scores[i, r]) for i, r in np.argwhere(present)]
    pl.DataFrame(rows, ["image_id", "region", *LABELS], orient="row").write_csv("regions.csv")
    result = classify("gold.txt regions.csv --metric region_auroc --average weighted")
    expected = fx.region_auroc(truth, scores, present=present, average="weighted")
    assert_same(row_of(result), expected.bootstrap(groups=np.arange(100) // 2, rng=0))
    rows = [(f"im{i}", *scores[i, 0]) for i in range(100)]
    pl.DataFrame(rows, ["image_id", *LABELS], orient="row").write_csv("images.csv")
    by_image = classify("gold.txt images.csv --n-resamples 0")
    assert row_of(by_image)["value"] == fx.auroc(truth.max(axis=1), scores[:, 0]).value


def write_regions(name, values, regions=("left", "right", "spine"), **more):
    ids = {"id": np.arange(300) // 3, "zone": list(regions) * 100}
    frame = pl.DataFrame(ids | dict(zip(LABELS, values.T, strict=True)) | more)
    frame.write_csv(name)
    return frame


REGIONS = "--metric region_auroc --column region=zone --n-resamples 0"


def test_regions_follow_the_vote_and_the_subset(classify, tmp_path):
    other = np.roll(Y, 1, axis=0)
    reads = [
        write_regions("reads.csv", labels, rad_id=rad)
        for rad, labels in {"A": Y, "B": other}.items()
    ]
    pl.concat(reads).filter(pl.col("id") < 90).write_csv("reads.csv")
    write_regions("zones.csv", OLD)
    (tmp_path / "ids.txt").write_text("\n".join(map(str, range(80))))
    result = classify(f"reads.csv zones.csv {REGIONS} --vote any --subset ids.txt")
    expected = fx.region_auroc(*(values.reshape(100, 3, 2)[:80] for values in (Y | other, OLD)))
    assert row_of(result)["value"] == pytest.approx(expected.value, abs=1e-12)
    assert "has every finding" not in result["messages"]


def test_a_region_under_another_name_is_kept_apart(classify):
    write_regions("gold.csv", Y)
    write_regions("zones.csv", OLD, ("left", "right", "back"))
    result = classify(f"gold.csv zones.csv {REGIONS} --missing negative --rename back=back")
    for told in (result["messages"], " ".join(result["settings"]["reading"])):
        assert "100 of the 300 predicted regions; they count as negative" in told


def test_a_column_that_differs_within_an_id_cannot_group(classify, capsys):
    truth = pl.read_csv("truth.csv")
    reads = pl.concat([truth.with_columns(rad_id=pl.lit(rad)) for rad in "AB"])
    reads.sample(fraction=1, shuffle=True, seed=0).write_csv("reads.csv")
    assert run_app(["classify", "reads.csv", "old.csv", "--by", "rad_id"]) == 2
    assert "column 'rad_id': the rows of" in capsys.readouterr().err
    assert row_of(classify("reads.csv old.csv --where sex=F --n-resamples 0"))["n"] == 120


def test_swapped_names_keep_their_own_thresholds(classify):
    pl.read_csv("old.csv").rename({"Mass": "Edema", "Edema": "Mass"}).write_csv("mixed.csv")
    fx.Thresholds({"Edema": 0.3, "Mass": 0.7}).save("cuts.json")
    result = classify(
        "truth.csv mixed.csv --rename Mass=Edema --rename Edema=Mass --threshold cuts.json "
        "--metric f1 --n-resamples 0"
    )
    assert row_of(result)["value"] == fx.f1(Y, OLD, threshold=[0.3, 0.7]).value


def test_ranges_come_in_rising_order(classify):
    result = classify("truth.csv old.csv --by patient_id=8,40 --n-resamples 0")
    order = dict.fromkeys(row["subgroup"] for row in result["rows"])
    assert list(order) == [None, "<8", "8 to <40", ">=40"]


def test_delong_names_its_clusters_without_resamples(classify):
    result = classify("truth.csv old.csv --delong --n-resamples 0")
    assert result["settings"]["group_name"] == "patient"


def test_two_softmax_columns_give_the_positive_one(classify):
    columns = {"id": IDS, "label": Y[:, 0], "prob_0": 1 - OLD[:, 0], "prob_1": OLD[:, 0]}
    pl.DataFrame(columns).write_csv("both.csv")
    result = classify("both.csv --n-resamples 0")
    assert row_of(result)["value"] == fx.auroc(Y[:, 0], OLD[:, 0]).value


@pytest.mark.parametrize("flag", ["--format csv", "--output a.csv"])
def test_csv_holds_the_notes(flag, capsys):
    assert run_app(f"classify truth.csv old.csv --choose-thresholds f1 -q {flag}".split()) == 0
    text = capsys.readouterr().out or Path("a.csv").read_text()
    assert "fold" in " ".join(pl.read_csv(text.encode())["notes"].drop_nulls())


@pytest.mark.parametrize("command", ["classify", "localize", "detect", "reports"])
def test_metrics_are_named_alike_in_every_command(command, capsys):
    assert run_app([command, "truth.csv", "old.csv", "--metric", "No-Such"]) == 2
    assert "--metric no_such is not known" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("absent.csv old.csv", "absent.csv does not exist"),
        ("truth.csv .", "is a folder"),
        ("truth.csv", "has no predictions"),
        ("truth.csv old.csv --metric auc", "--metric auc is not known"),
        ("truth.csv old.csv --metric f1", "--threshold"),
        ("truth.csv old.csv --threshold 0.5 --metric auroc", "takes no threshold"),
        ("truth.csv old.csv --threshold truth.csv", "--column"),
        ("truth.csv old.csv --max-fpr 0.2", "goes with --metric partial_auroc"),
        ("truth.csv old.csv --n-resamples 99999999999", "--n-resamples 99999999999 must"),
        ("truth.csv old.csv --confidence-level 95", "0.95 for 95%"),
        ("truth.csv old.csv --seed -1", "--seed"),
        ("truth.csv old.csv --uncertain zero", "--uncertain zero is not known"),
        ("truth.csv old.csv --labels nih14", "no labels for Atelectasis"),
        ("truth.csv old.csv --min-positives 999", "--min-positives 999 leaves out every label"),
        ("truth.csv old.csv --by site", "no column 'site'"),
        ("truth.csv old.csv --by id", "the limit is 100"),
        ("truth.csv old.csv --where sex=X", "It has: 'F', 'M'"),
        ("truth.csv old.csv --column patient=mrn", "has a column 'mrn'"),
        ("truth.csv old.csv --sheet other.xlsx=A", "which is no input"),
        ("truth.csv old.csv --margin 0.1", "need a comparison"),
        ("truth.csv old.csv --output old.csv", "is one of the inputs"),
        ("truth.csv old.csv --output nowhere/a.csv", "no folder nowhere"),
        ("truth.csv old.csv --output a.html --report a.html", "named for two outputs"),
        ("truth.csv old.csv --choose-thresholds f1 --save-thresholds a.json -o a.json", "for two"),
        ("truth.csv old.csv --choose-thresholds f1 --save-thresholds old.csv", "of the inputs"),
        ("truth.csv old.csv --threshold 0.3,0.5", "is not one number"),
        ("truth.csv old.csv --rename Mas=Edema", "as the predictions have it, such as 'Mass'"),
        ("truth.csv old.csv --nonsense", "--nonsense"),
    ],
)
def test_a_mistake_exits_with_2_and_a_message(line, message, capsys):
    assert run_app(["classify", *line.split()]) == 2
    output = capsys.readouterr()
    assert message in output.err
    assert not output.out


def test_files_out(capsys, tmp_path):
    optional("matplotlib")
    line = "classify truth.csv old.csv -q --n-resamples 50 -o table.tex --report page.html"
    assert run_app(line.split()) == 0
    assert capsys.readouterr() == ("", "")
    assert r"\toprule" in (tmp_path / "table.tex").read_text()
    assert "ROC curves" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize("command", COMMANDS)
def test_help_shows_an_example(command, capsys):
    assert run_app([command, "--help"]) == 0
    assert f"  fastcxr {command}" in capsys.readouterr().out.partition("Example")[2]


@pytest.mark.parametrize("quiet", ["", "--quiet"])
def test_long_work_shows_progress(quiet, classify, monkeypatch):
    monkeypatch.setattr("fastcxr.io.reader._SLOW_BYTES", 0)
    monkeypatch.setattr("fastcxr.cli.messages._LINE_EVERY", -1)
    messages = classify(f"truth.csv old.csv {quiet}")["messages"]
    for line in ("Reading old.csv", "Resampling: 2,000 of 2,000"):
        assert (line in messages) == (not quiet)


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "fastcxr", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"numba", "polars", "matplotlib", "pandas"}


def test_nih_gives_the_published_values(classify, data):
    nih = data / "nih"
    paths = "Data_Entry_2017_v2020.csv.gz", "model_a_preds.csv", "model_b_preds.csv.gz"
    result = classify("--method percentile", *(nih / path for path in paths))
    for model in ("model_a", "model_b"):
        for label, auc in pl.read_csv(nih / f"{model}_aucs.csv").rows():
            row = row_of(result, model=f"{model}_preds", label=label)
            assert row["value"] == pytest.approx(auc, abs=1e-12)
    mean = row_of(result, model="model_a_preds")
    assert mean["value"] == pytest.approx(0.8382671331804827, abs=1e-12)
    assert (mean["low"], mean["high"]) == pytest.approx((0.8313, 0.8439), abs=1e-3)
    assert "89,687 more have no prediction" in result["messages"]


def test_chexpert_models_readers_and_labeller(classify, data):
    folder = data / "chexpert"
    truth, models = folder / "groundtruth.csv", sorted(folder.glob("models/*"))
    result = classify("--n-resamples 0", truth, *models)
    means = [row_of(result, model=path.stem)["value"] for path in models]
    assert means == pytest.approx([0.9182, 0.9255, 0.9256], abs=5e-5)
    flags = "--metric f1 --uncertain negative --zero-division 0 --n-resamples 0 --average"
    for average, expected in (("micro", 0.477451), ("macro", 0.323382)):
        labeller = classify(f"{flags} {average}", truth, folder / "chexbert_labels.csv")
        assert row_of(labeller)["value"] == pytest.approx(expected, abs=1e-6)
    flags = "--metric mcc --labels chexpert5 --threshold 0.5 --n-resamples 0"
    reader = classify(flags, truth, folder / "readers/bc4.csv", models[1])
    columns = (pl.read_csv(path)["Edema"] for path in (truth, folder / "readers/bc4.csv"))
    expected = optional("sklearn.metrics").matthews_corrcoef(*columns)
    assert row_of(reader, model="bc4", label="Edema")["value"] == pytest.approx(expected)
    mined = classify("--n-resamples 0", folder / "chexbert_labels.csv", models[1])
    assert any("Blank labels" in note and "negative" in note for note in mined["notes"])


def test_digits_and_percent_change_displays_only(classify, capsys, tmp_path):
    value = row_of(classify("truth.csv new.csv --digits 1 --percent"))["value"]
    assert value == fx.auroc(Y, NEW).value
    assert run_app(["classify", "truth.csv", "new.csv", "--digits", "6"]) == 0
    assert f"{value:.6f} [" in capsys.readouterr().out
    assert run_app(["classify", "truth.csv", "new.csv", "--percent", "-o", "table.md"]) == 0
    assert f"{100 * value:.1f} [" in (tmp_path / "table.md").read_text()
    assert run_app(["classify", "absent.csv", "--digits", "99"]) == 2
    assert "--digits 99 must be" in capsys.readouterr().err


def test_names_survive_an_ascii_locale(tmp_path):
    for name in ("truth.csv", "new.csv"):
        path = tmp_path / name
        path.write_text(path.read_text().replace("Mass", "Отёк"), "utf-8")
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-m", "fastcxr", "classify", "truth.csv", "new.csv"]
    output = subprocess.check_output([*command, "--format", "csv"], env=os.environ | locale)
    assert ",Отёк," in output.decode()


def test_net_benefit_at_each_risk_with_its_decision_curve(classify, capsys, tmp_path):
    line = "truth.csv old.csv new.csv --metric net_benefit --risk-thresholds 0.2,0.6"
    rows = classify(f"{line} --n-resamples 0 --report page.html")["rows"]
    overall = [
        row for row in rows if row["model"] == "new" and not (row["label"] or row["baseline"])
    ]
    expected = {risk: fx.net_benefit(Y, NEW, thresholds=risk).value for risk in (0.2, 0.6)}
    assert {row["threshold"]: row["value"] for row in overall} == pytest.approx(expected)
    assert "Decision curves" in (tmp_path / "page.html").read_text("utf-8")
    for flags in (f"{line},20", "truth.csv old.csv --risk-thresholds 0.2"):
        assert run_app(["classify", *flags.split()]) == 2
        assert "--risk-thresholds" in capsys.readouterr().err
