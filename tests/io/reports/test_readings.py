"""Whatever is added to valid files, the same reports are scored, or the command stops and asks."""

import json
import random
import re

import polars as pl
import pytest

import fastcxr as fx
from fastcxr._runtime.errors import message_of
from fastcxr.io import Reader, read_reports
from tests.io.remedies import run
from tests.io.reports.examples import as_csv, write

N = 12
IDS = [f"s{row}" for row in range(N)]
WORDS = str.split("the left right base apex shows lacks mild new old haze fluid tube line scar")

METADATA = {
    "age": [20 + 5 * row for row in range(N)],
    "sex": ["F", "M"] * 6,
    "race": ["BLACK OR AFRICAN AMERICAN", "WHITE"] * 6,
    "exam": [f"CHEST PA AND LAT {'ABC'[row % 3]}{row}" for row in range(N)],
    "signed_by": [f"Dr Jo {letter} Smith" for letter in "ABCDEFGHIJKL"],
    "report_date": [f"2020-01-{10 + row} 10:30:00" for row in range(N)],
    "source": [f"my scans/chest set/{row}.txt" for row in range(N)],
    "label": ["No Finding", "Pleural effusion"] * 6,
    "tags": [["Pleural Effusion", "Lung Opacity"], []] * 6,
    "boxes": [[{"x": row, "name": "Left Lung"}] for row in range(N)],
    "model": ["llava med 7b"] * N,
    "n_words": [8] * N,
    "prompt": ["Describe the findings in this chest radiograph."] * N,
    "indication": [f"Cough and fever for {row + 2} days, rule out pneumonia." for row in range(N)],
    "prior_report": [f"There were {row + 2} small nodules in the left lung." for row in range(N)],
    "comments": ["The image is slightly rotated.", None] * 6,
}
RIVALS = ["impression", "findings", "text", "llava", "befund", "caption", "Report Impression"]
# The references' column and the model's; then whether one file holds both.
LAYOUTS = [
    ("report", "report", False),
    ("findings", "prediction", False),
    ("ground_truth", "answer", False),
    ("radiologist_wrote", "maira", False),
    ("output", "output", False),
    ("target", "target", False),
    ("reference", "generated", True),
    ("labels", "report", True),
    ("report", "llava_output", True),
]


def prose(rng):
    ending = rng.choice(["", " ."])
    return [" ".join(rng.choices(WORDS, k=rng.randint(4, 9))) + ending for _ in range(N)]


def save(name, columns, rng):
    """In any order of columns, as a table, as records, or nested by id."""
    names = rng.sample(list(columns), len(columns))
    rows = [{name: columns[name][row] for name in names} for row in range(N)]
    form = rng.choice(["csv", "jsonl", "json"])
    if form == "json":
        return write(f"{name}.json", dict(zip(IDS, rows, strict=True)))
    rows = [{"study_id": key} | row for key, row in zip(IDS, rows, strict=True)]
    if form == "jsonl":
        return write(f"{name}.jsonl", "\n".join(map(json.dumps, rows)))
    return write(f"{name}.csv", as_csv([rows[0], *(row.values() for row in rows)]))


def study(seed):
    """Valid files' columns, their two sides, and some metadata on top."""
    rng = random.Random(seed)
    reference, generated, is_one_file = LAYOUTS[seed % len(LAYOUTS)]
    sides = prose(rng), prose(rng)
    files = {"truth": {reference: sides[0]}}
    files.setdefault("truth" if is_one_file else "model", {})[generated] = sides[1]
    for columns in files.values():
        columns |= dict(rng.sample(sorted(METADATA.items()), rng.randint(0, 6)))
    return rng, files, sides


def rouge(references, hypotheses):
    return round(fx.rouge(references, hypotheses, prepare="none").value, 9)


def outcomes(paths):
    """The models' values under each reading that is offered, and whether the command stopped."""
    command = f"reports {' '.join(paths)} --metric rouge --prepare none"

    def values(flags=""):
        rows = run(f"{command} {flags}")["rows"]
        return [round(row["value"], 9) for row in rows if not row.get("baseline")]

    try:
        return [values()], False
    except fx.InputError as error:
        offered = re.findall(r"^  If .*: (--.*)$", message_of(error), re.MULTILINE)
        assert len(offered) > 1, error
    return list(map(values, offered)), True


@pytest.mark.parametrize("seed", range(45))
def test_metadata_changes_nothing(seed):
    rng, files, (references, hypotheses) = study(seed)
    found = read_reports(*(save(name, columns, rng) for name, columns in files.items()))
    assert found.references == [[text] for text in references]
    assert list(found.hypotheses.values()) == [hypotheses]


@pytest.mark.parametrize("seed", range(27))
def test_a_rival_stops_and_every_reading_can_be_chosen(seed):
    rng, files, (references, hypotheses) = study(seed)
    host, rival = rng.choice(list(files)), prose(rng)
    name = rng.choice([name for name in RIVALS if name not in files[host]])
    files[host][name] = rival
    readings, stopped = outcomes([save(name, columns, rng) for name, columns in files.items()])
    assert stopped
    assert [rouge(references, hypotheses)] in readings
    as_rival = rouge(rival, hypotheses) if host == "truth" else rouge(references, rival)
    assert any(as_rival in values for values in readings)


@pytest.mark.parametrize("seed", range(len(LAYOUTS)))
def test_another_file_adds_its_model_and_drops_none(seed):
    rng, files, (references, hypotheses) = study(seed)
    last, second = list(files.values())[-1], prose(rng)
    files["second"] = last | {LAYOUTS[seed][1]: second}
    readings, _ = outcomes([save(name, columns, rng) for name, columns in files.items()])
    right = [rouge(references, hypotheses), rouge(references, second)]
    assert readings == [right] or (right in readings and len(readings) > 1)


@pytest.mark.parametrize("form", ["keys", "cell", "headings", "markdown"])
def test_each_section_can_be_chosen(form):
    rng = random.Random(0)
    findings, impression, hypotheses = prose(rng), prose(rng), prose(rng)
    forms = {
        "keys": lambda f, i: {"Indication": "A cough.", "FINDINGS": f, "IMPRESSION": i},
        "cell": lambda f, i: str({"findings": f, "impression": i}),
        "headings": lambda f, i: f"INDICATION: Cough.\n FINDINGS:\n {f}\n\n IMPRESSION: {i}",
        "markdown": lambda f, i: f"**Findings:** {f} **Impression:** {i}",
    }
    reports = list(map(forms[form], findings, impression))
    paths = [save("truth", {"report": reports}, random.Random(5))]
    readings, stopped = outcomes([*paths, save("model", {"report": hypotheses}, rng)])
    joined = list(map("{} {}".format, findings, impression))
    assert stopped
    assert readings[:3] == [[rouge(part, hypotheses)] for part in (findings, impression, joined)]


def test_a_list_of_sentences_may_be_one_report():
    lists = [["The left base is hazy.", f"A {word} is new."] for word in WORDS[:N]]
    whole = list(map(" ".join, lists))
    paths = write("a.json", lists), write("b.json", whole)
    assert outcomes(paths) == ([[1], [rouge(lists, whole)]], True)
    reader = Reader(columns={"generated": "report.sentences"})
    assert read_reports(*paths[::-1], reader=reader).hypotheses == {"a": whole}


@pytest.mark.parametrize("shape", [list, lambda texts: dict(zip(IDS, texts, strict=True))])
def test_columns_in_json_beside_other_keys(shape):
    references, hypotheses = (prose(random.Random(seed)) for seed in (0, 1))
    document = {"model": "m", "gts": shape(references), "res": shape(hypotheses)}
    found = read_reports(write("a.json", document | {"beams": [1, 3], "metrics": {"bleu": 0.1}}))
    assert (found.references, found.hypotheses["a"]) == ([[t] for t in references], hypotheses)


def test_names_of_files_are_no_reports():
    with pytest.raises(fx.InputError, match="names of files"):
        read_reports(write("a.csv", "id,report\n1,p1/s1.txt\n"), write("b.json", {"1": "No air."}))


def test_sides_with_the_same_headings_are_scored_whole():
    texts = [f"FINDINGS: {text} IMPRESSION: Stable." for text in prose(random.Random(0))]
    found = read_reports(write("a.json", texts), write("b.json", texts[::-1]))
    assert (found.references, found.hypotheses["b"]) == ([[text] for text in texts], texts[::-1])


GROUNDED = [
    {"text": "Left rib fracture.", "boxes": [{"x_min": 0.1}]},
    {"text": "No air.", "boxes": None},
]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("records.json", [{"id": key, "prediction": GROUNDED} for key in "ab"]),
        ("mapping.json", {"a": GROUNDED, "b": GROUNDED}),
        ("python.csv", as_csv([("id", "output"), ("a", GROUNDED), ("b", GROUNDED)])),
        ("structs.parquet", pl.DataFrame({"id": ["a", "b"], "report": [GROUNDED] * 2})),
        ("pairs.json", {key: [list(item.values()) for item in GROUNDED] for key in "ab"}),
        ("plain.json", {key: [{"text": item["text"]} for item in GROUNDED] for key in "ab"}),
        (
            "chat.json",
            [
                {
                    "id": key,
                    "conversations": [
                        {"from": "human", "value": "What does this image show?"},
                        {"from": "gpt", "value": "Left rib fracture. No air."},
                    ],
                }
                for key in "ab"
            ],
        ),
    ],
)
def test_sentences_in_objects_are_one_report(name, content):
    found = read_reports(write("a.json", {"a": "x y", "b": "y z"}), write(name, content))
    assert list(found.hypotheses.values()) == [["Left rib fracture. No air."] * 2]


def test_json_is_never_scored_as_words():
    rows = [("id", "report"), ("a", "No air."), ("b", json.dumps(GROUNDED))]
    with pytest.raises(fx.InputError, match=r"line 3.*object"):
        read_reports(write("a.json", {"a": "x y", "b": "y z"}), write("b.csv", as_csv(rows)))


def test_a_copy_of_the_references_beside_a_named_prediction_is_no_rival():
    references, hypotheses = (prose(random.Random(seed)) for seed in (0, 1))
    table = pl.DataFrame({"id": IDS, "report": references})
    model = write("b.csv", table.with_columns(prediction=pl.Series(hypotheses)))
    assert read_reports(write("a.csv", table), model).hypotheses == {"b": hypotheses}


def test_a_copy_of_the_references_shows_that_rows_were_shuffled():
    references, hypotheses = (prose(random.Random(seed)) for seed in (0, 1))
    model = write("b.csv", pl.DataFrame({"gt": references, "pred": hypotheses})[::-1])
    with pytest.raises(fx.InputError, match="another order"):
        read_reports(write("a.json", references), model)


def test_swapped_files_stop():
    paths = write("a.csv", "id,prediction\n1,a b\n"), write("b.csv", "id,ground_truth\n1,c d\n")
    with pytest.raises(fx.InputError, match="'reference'"):
        read_reports(*paths)
    reader = Reader(columns={"reference": "prediction", "generated": "ground_truth"})
    assert read_reports(*paths, reader=reader).hypotheses == {"b": ["c d"]}


def test_a_whole_report_beside_its_sections_is_not_offered_as_generated():
    rng = random.Random(0)
    findings, impressions, generated = prose(rng), prose(rng), prose(rng)
    columns = {
        "report": [f"CHEST: {a} {b}" for a, b in zip(findings, impressions, strict=True)],
        "section_findings": findings,
        "section_impression": impressions,
        "model_prediction": generated,
    }
    with pytest.raises(fx.InputError) as caught:
        read_reports(save("results", columns, rng))
    offered = re.findall(r"^  If .* generated reports (.*?):", str(caught.value), re.MULTILINE)
    assert offered == ["'model_prediction'"] * 4


def test_scores_that_number_the_reports_anew_can_be_paired_by_position():
    rng = random.Random(0)
    files = [save(name, {"report": prose(rng)}, rng) for name in ("truth", "model")]
    scores = write("s.csv", as_csv([["study_id", "green"], *([at + 900, at] for at in range(N))]))
    with pytest.raises(fx.InputError, match="by_position=True"):
        read_reports(*files, scores=scores)
    found = read_reports(*files, scores=scores, by_position=True)
    assert found.scores["model"]["green"].tolist() == list(range(N))
