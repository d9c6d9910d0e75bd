import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import fastcxr as fx
from fastcxr.cli.app import run_app
from fastcxr.text.inputs.finding_labels import FINDINGS
from tests.conftest import optional
from tests.text.support import need_meteor_data, need_nltk

F1 = ["Mic-F1-14", "Mac-F1-14", "Mic-F1-5+", "Mac-F1-5+", "Exact-14", "Example-F1-14"]
WORDS = str.split("the heart is large big no effusion. lungs lung are clear normal ,")
N = 60

_random = np.random.default_rng(0)
IDS = [f"s{row}" for row in _random.permutation(N)]
PATIENT, SEX = np.arange(N) // 2, np.where(np.arange(N) < 30, "F", "M")
TEXTS, LABELS = {}, {}
for _name in ("truth", "old", "new"):
    TEXTS[_name] = [" ".join(_random.choice(WORDS, 8)) for _ in IDS]
    LABELS[_name] = _random.choice([1, 0, -1, np.nan], (N, 14), p=[0.5, 0.2, 0.1, 0.2])


def frame(name):
    labels = pl.DataFrame(LABELS[name], FINDINGS).fill_nan(None)
    return pl.DataFrame({"study_id": IDS, "report": TEXTS[name]}).hstack(labels)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame("truth").with_columns(subject_id=PATIENT, sex=SEX).write_csv("truth.csv")
    frame("old")[::-1].write_csv("old.csv")
    frame("new").write_ndjson("new.jsonl")
    frame("new").drop("report").write_csv("labels.csv")
    frame("new").select("study_id", "report").write_csv("text.csv")


@pytest.fixture
def reports(capsys):
    def run(line, *paths):
        options = ["--format", "json"] + ["--n-resamples", "100"] * ("--n-resamples" not in line)
        status = run_app(["reports", *map(str, paths), *line.split(), *options])
        output = capsys.readouterr()
        assert status == 0, output.err
        return json.loads(output.out) | {"messages": output.err}

    return run


def averages(result, **wanted):
    wanted = dict.fromkeys(("label", "baseline", "subgroup", "baseline_subgroup")) | wanted
    rows = [row for row in result["rows"] if all(row.get(k) == v for k, v in wanted.items())]
    assert len({row["metric"] for row in rows}) == len(rows)
    return {row["metric"]: row for row in rows}


def library(model, **options):
    scores = fx.report_f1(LABELS["truth"], LABELS[model], labels="chexbert", **options)
    return scores | {"meteor": fx.meteor(TEXTS["truth"], TEXTS[model], **options)}


def assert_same(row, interval):
    expected = [interval.value, interval.low, interval.high, interval.p_value]
    assert [row.get(key) for key in ("value", "low", "high", "p_value")] == pytest.approx(expected)


def test_models_and_their_differences_are_the_librarys(reports):
    need_meteor_data()
    result = reports("truth.csv old.csv new.jsonl")
    old, new = library("old"), library("new")
    assert list(averages(result, model="new")) == [*F1, "meteor"]
    options = {"groups": PATIENT, "n_resamples": 100, "rng": 0}
    for name in ("Mic-F1-14", "Mac-F1-5+", "Example-F1-14", "meteor"):
        assert_same(averages(result, model="old")[name], old[name].bootstrap(**options))
        difference = fx.compare(new[name], old[name], **options)
        assert_same(averages(result, model="new", baseline="old")[name], difference)
    assert "by patient" in result["messages"]
    assert "meteor1.5" in json.dumps(result["settings"])
    assert [file["path"] for file in result["settings"]["inputs"]] == [
        *("truth.csv", "old.csv", "new.jsonl")
    ]


def test_the_files_decide_the_metrics(reports):
    result = reports("truth.csv labels.csv")
    assert list(averages(result)) == F1
    assert "The text cannot be scored" in result["messages"]
    assert list(averages(reports("truth.csv old.csv --metric report_f1"))) == F1
    need_meteor_data()
    assert list(averages(reports("truth.csv text.csv"))) == ["meteor"]


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--protocol f1chexbert", {"protocol": "f1chexbert"}),
        ("--uncertain drop --missing drop", {"uncertain": "drop", "missing": "drop"}),
        ("--uncertain positive --zero-division 1", {"uncertain": "positive", "zero_division": 1}),
    ],
)
def test_the_rules_of_f1(reports, flags, options):
    rows = averages(reports(f"truth.csv labels.csv --n-resamples 0 {flags}"))
    expected = fx.report_f1(LABELS["truth"], LABELS["new"], labels="chexbert", **options)
    assert {name: rows[name]["value"] for name in rows} == {
        name: score.value for name, score in expected.items()
    }


def test_means_over_different_findings_are_not_compared(reports):
    frame("old").with_columns(Edema=0).write_csv("mute.csv")
    line = "truth.csv mute.csv labels.csv --metric report_f1 --precision-recall"
    assert averages(reports(f"{line} --n-resamples 0"), model="mute")["Mac-P-14"]["value"] is None
    rows = averages(reports(f"{line} --zero-division 0 --n-resamples 0"), model="mute")
    true, said = (LABELS[name] == 1 for name in ("truth", "old"))
    precisions = (true & said).sum(axis=0) / said.sum(axis=0) * (np.array(FINDINGS) != "Edema")
    assert rows["Mac-P-14"]["value"] == pytest.approx(precisions.mean())


def test_a_protocol_for_each_metric(reports):
    need_nltk()
    rows = averages(reports("truth.csv old.csv --protocol chex,nltk --n-resamples 0"))
    assert list(rows) == [*F1, "Ex-F1-14", "meteor"]
    assert rows["meteor"]["value"] == fx.meteor(TEXTS["truth"], TEXTS["old"], protocol="nltk").value


def test_chex_drops_empty_references_from_every_score(reports):
    need_meteor_data()
    frame("truth").with_columns(report=pl.Series([None, *TEXTS["truth"][1:]])).write_csv("a.csv")
    frame("truth")[1:].write_csv("b.csv")
    frame("old")[1:].write_csv("c.csv")
    masked, cut = (
        {name: row["value"] for name, row in averages(reports(f"{both} --protocol chex")).items()}
        for both in ("a.csv old.csv", "b.csv c.csv")
    )
    assert masked == pytest.approx(cut, abs=1e-12)


def test_subgroups_and_selections(reports):
    result = reports("truth.csv labels.csv --by sex")
    expected = fx.report_f1(LABELS["truth"][:30], LABELS["new"][:30], labels="chexbert")
    Path("list.txt").write_text("\n".join(IDS[:30]))
    for rows in (
        averages(result, subgroup="F"),
        averages(reports("truth.csv labels.csv --where sex=F")),
        averages(reports("truth.csv labels.csv --subset list.txt")),
    ):
        assert [rows[name]["value"] for name in F1] == pytest.approx(
            [expected[name].value for name in F1]
        )


@pytest.mark.filterwarnings("ignore:The interval is degenerate for Exact-14")
def test_region_sentences_are_pooled_by_image(reports):
    need_meteor_data()
    image = np.arange(N) // 3
    keys = {"image_id": image, "region": np.tile(["left", "right", "heart"], N // 3)}
    truth = frame("truth").drop("study_id").with_columns(**keys, subject_id=image // 2, sex=SEX)
    truth.write_csv("a.csv")
    frame("old").drop("study_id").with_columns(**keys)[::-1].write_csv("b.csv")
    rows = averages(reports("a.csv b.csv --by sex"))
    patients = {image: image // 2 for image in range(N // 3)}
    for name, score in library("old", example=image).items():
        assert_same(rows[name], score.bootstrap(groups=patients, n_resamples=100, rng=0))


def test_the_published_figures(reports, data):
    labeller = [data / "chexpert" / name for name in ("groundtruth.csv", "chexbert_labels.csv")]
    rows = averages(reports("", *labeller))
    assert rows["Mic-F1-14"]["value"] == pytest.approx(0.477451, abs=5e-7)
    assert rows["Mac-F1-14"]["value"] == pytest.approx(0.323382, abs=5e-7)
    need_meteor_data()
    rows = averages(reports("", data / "iu-xray" / "gts.csv", data / "iu-xray" / "res.csv"))
    assert rows["meteor"]["value"] == pytest.approx(0.1710838198080184, abs=1e-12)


def test_the_table_and_the_page_name_the_variant(capsys):
    need_meteor_data()
    optional("matplotlib")
    line = "reports truth.csv text.csv --protocol chex --n-resamples 100 --report page.html"
    assert run_app(line.split()) == 0
    for text in (capsys.readouterr().out, Path("page.html").read_text()):
        assert "METEOR" in text
        assert "chex" in text.lower()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("truth.csv", "no generated reports beside its references"),
        ("truth.csv absent.csv", "absent.csv"),
        ("truth.csv labels.csv --metric meteor", "meteor cannot be computed"),
        ("truth.csv text.csv --metric report_f1", "has no labels for the 14 findings"),
        ("truth.csv old.csv --metric green", "--metric green is not known"),
        ("", "Pass a file of references"),
        ("truth.csv old.csv --metric radgraph_f1", "has no 'entities'"),
        ("truth.csv old.csv --protocol sacrebleu", "--metric report_f1,meteor,bleu."),
        ("truth.csv old.csv --metric rouge --stem", "For --stem, pass --protocol rouge_score"),
        ("truth.csv old.csv --metric bleu --prepare upper", "--prepare upper is not known"),
        ("truth.csv old.csv --labels chexbert", "no file has such"),
        ("truth.csv old.csv --protocol java", "java"),
        ("truth.csv old.csv --protocol nltk,meteor1.5", "Choose one"),
        ("truth.csv labels.csv --protocol nltk", "--protocol nltk is for meteor"),
        ("truth.csv text.csv --uncertain drop", "--uncertain is for report_f1"),
        ("truth.csv text.csv --class-codes both", "--class-codes is for report_f1"),
        ("truth.csv labels.csv --protocol chex --missing drop", "its own rule"),
        ("truth.csv labels.csv --class-codes both", "Class codes are 0, 1, 2 and 3"),
        ("truth.csv text.csv --meteor-dir .", "has no meteor-1.5.jar"),
        ("truth.csv text.csv --column txet=report", "was not used"),
    ],
)
def test_mistakes_get_a_message(capsys, line, message):
    assert run_app(["reports", *line.split()]) == 2
    output = capsys.readouterr()
    assert (output.out, message in output.err) == ("", True), output.err


def test_the_whole_table_is_the_librarys(reports):
    need_meteor_data()
    result = reports("truth.csv old.csv new.jsonl --metric all --prepare lower,spaced_stops")
    models = {
        model: fx.report_scores(TEXTS["truth"], TEXTS[model], prepare=["lower", "spaced_stops"])
        | fx.report_f1(LABELS["truth"], LABELS[model], labels="chexbert", precision_recall=True)
        for model in ("old", "new")
    }
    assert list(averages(result, model="new")) == [score.metric for score in models["new"].values()]
    options = {"groups": PATIENT, "n_resamples": 100, "rng": 0}
    for name in ("BLEU-2", "METEOR", "ROUGE-L", "CIDEr", "Mac-P-14", "Example-R-14"):
        old, new = models["old"][name], models["new"][name]
        assert_same(averages(result, model="new")[new.metric], new.bootstrap(**options))
        difference = averages(result, model="new", baseline="old")[new.metric]
        assert_same(difference, fx.compare(new, old, **options))


@pytest.mark.parametrize(("flags", "first"), [("", "Model"), ("--layout labels", "Metric")])
def test_the_whole_table_has_a_row_for_each_model(capsys, flags, first):
    need_meteor_data()
    frame("old").select("study_id", "report").write_csv("old.csv")
    line = f"reports truth.csv old.csv text.csv --metric all --n-resamples 0 {flags}"
    assert run_app(line.split()) == 0
    assert capsys.readouterr().out.splitlines()[1].split()[0] == first


def test_each_tools_rules(reports):
    optional("nltk")
    flags = "--metric bleu,rouge,cider --protocol chex,sacrebleu,rouge_score --stem"
    rows = averages(reports(f"truth.csv text.csv {flags} --n-resamples 0"))
    both = TEXTS["truth"], TEXTS["new"]
    expected = [fx.bleu(*both, order=order, protocol="sacrebleu") for order in (1, 2, 3, 4)]
    expected += [
        fx.rouge(*both, variant=f"rouge{v}", protocol="rouge_score", stem=True) for v in "12L"
    ]
    expected.append(fx.cider(*both, protocol="chex"))
    assert {name: row["value"] for name, row in rows.items()} == {
        score.metric: score.value for score in expected
    }


def test_radgraph_from_its_own_files(reports):
    graphs = {}
    for name in ("truth", "new"):
        entities = [
            {
                str(at): {
                    "tokens": word,
                    "label": "OBS-DP",
                    "relations": [["modify", "0"]] * (at % 2),
                }
                for at, word in enumerate(text.split())
            }
            for text in TEXTS[name]
        ]
        graphs[name] = {
            key: {"entities": of_report} for key, of_report in zip(IDS, entities, strict=True)
        }
        Path(f"{name}.json").write_text(
            json.dumps(dict(sorted(graphs[name].items(), reverse=name == "new")))
        )
    rows = averages(reports("truth.json new.json"))
    for variant in ("simple", "partial", "complete"):
        expected = fx.radgraph_f1(*graphs.values(), variant=variant).value
        assert rows[f"RadGraph-{variant}"]["value"] == pytest.approx(expected)


@pytest.mark.parametrize(
    "line",
    [
        "truth.csv old.csv new.jsonl --metric rouge --scores old=a.csv --scores new=b.csv",
        "truth.csv --scores old=a.csv --scores new=b.csv",
        "--scores old=a.csv --scores new=b.csv --metadata truth.csv",
    ],
)
def test_other_tools_scores_get_intervals_and_paired_tests(reports, line):
    old, new = np.random.default_rng(1).random((2, N))
    pl.DataFrame({"study_id": IDS, "GREEN": old}).write_csv("a.csv")
    pl.DataFrame({"study_id": IDS, "GREEN": new})[::-1].write_csv("b.csv")
    result = reports(line)
    assert list(averages(result, model="old")) == ["ROUGE-L"] * ("rouge" in line) + ["GREEN"]
    old, new = (fx.from_values(values, name="GREEN") for values in (old, new))
    options = {"groups": PATIENT, "n_resamples": 100, "rng": 0}
    assert_same(averages(result, model="old")["GREEN"], old.bootstrap(**options))
    difference = averages(result, model="new", baseline="old")["GREEN"]
    assert_same(difference, fx.compare(new, old, **options))
