"""Titles, counts and notes that an author can leave as they are."""

import numpy as np
import pandas as pd

import fastcxr as fx
from fastcxr.cli.app import run_app
from tests.display.test_displays import Parsed, cells

FEW = {"rng": 0, "n_resamples": 200}


def site(n, seed):
    truth = np.arange(n) % 2
    return fx.auroc(truth, truth + np.random.default_rng(seed).normal(size=n))


def cohort(*unpredicted):
    truth = {"id": list("abcd"), "Edema": [0, 1, 0, 1]} | dict.fromkeys(unpredicted, (1, 0, 0, 1))
    scores = pd.DataFrame({"id": list("abcd"), "Edema": [0.2, 0.7, 0.4, 0.3]})
    return fx.io.read_labels(pd.DataFrame(truth), scores)


def test_the_counts_of_test_sets_come_before_their_values():
    sites = {"A": site(120, 0), "B": site(140, 1)}
    head, line = cells(fx.evaluate(sites, baseline="A", paired=False, **FEW))
    assert head[1:5] == ["n", "positives", "A", "B"]
    assert line[1:3] == ["120 vs 140", "60 vs 70"]
    markdown = fx.evaluate(sites | {"C": site(160, 2)}, paired=False, **FEW).to_markdown()
    lines = (line.strip("|").split("|") for line in markdown.splitlines() if line.startswith("|"))
    head, _, line = ([cell.strip() for cell in line] for line in lines)
    assert head[1:7] == ["n (A)", "positives (A)", "A", "n (B)", "positives (B)", "B"]
    assert [line[at] for at in (1, 2, 4, 5, 7, 8)] == ["120", "60", "140", "70", "160", "80"]


def test_many_report_metrics_are_not_listed_in_the_title():
    texts = ["the heart is of normal size", "there is no pleural effusion"]
    scores = [fx.bleu(texts, texts[::-1], order=order) for order in (1, 2, 3, 4)]
    many, few = (fx.Table.concat(some).to_text().splitlines()[0] for some in (scores, scores[:2]))
    assert "BLEU" not in many and "BLEU-2" in few


def test_each_reason_to_widen_intervals_is_given_once_with_its_labels():
    positives = {"rare": 8, "rarer": 6, "easy": 200, "easier": 200, "usual": 200}
    truth = pd.DataFrame({name: np.arange(400) < count for name, count in positives.items()})
    scores = truth * [1, 1, 9, 9, 1] + np.random.default_rng(0).normal(size=truth.shape)
    notes = fx.auroc(truth, scores).bootstrap(**FEW).notes
    [note] = (note for note in notes if note.kind == "small_sample")
    of_few, of_others = note.split(". ")
    assert "'rare' (8)" in of_few and "'rarer' (6)" in of_few and "eas" not in of_few
    assert "'easy', 'easier'" in of_others and "'usual'" not in note


def test_a_cohorts_unscored_findings_reach_the_methods():
    assert "Mass" in fx.auroc(cohort("Mass")).to_table().methods()
    assert "left out" not in fx.auroc(cohort()).to_table().methods()


def test_the_unscored_findings_of_each_side_and_of_each_result_reach_the_methods():
    first, second = fx.auroc(cohort("Mass")), fx.auroc(cohort("Nodule"))
    for table in (fx.Table.concat([first, second]), fx.compare(first, second, **FEW).to_table()):
        assert table.methods().count("Mass") == table.methods().count("Nodule") == 1


def test_test_sets_share_one_note_on_their_intervals():
    sites = {"A": site(120, 0), "B": site(140, 1), "C": site(160, 2)}
    text = fx.evaluate(sites, baseline="A", paired=False, **FEW).to_markdown()
    [note] = (line for line in text.splitlines() if "resamples" in line)
    assert all(
        f"{n} rows in {name}" in note for name, n in zip("ABC", (120, 140, 160), strict=True)
    )


def test_only_a_formula_speaks_of_the_scores_in_it():
    true, predicted = np.random.default_rng(0).random((2, 3, 2, 6, 6)) > 0.5
    for spacing in (None, 0.5):
        edges = fx.surface_distances(true, predicted, spacing=spacing, labels=["a", "b"])
        usual = edges.hausdorff(95).to_table().methods()
        assert edges.hausdorff(90).to_table().methods() == usual.replace("HD95", "HD90")
        assert "each score" not in usual
        assert "each score" in (edges.hausdorff(90) / edges.assd()).to_table().methods()


def test_a_split_is_one_table_of_counts_and_percentages():
    patients, truth = np.arange(200) // 2, np.arange(200) % 5 == 0
    splits = [
        fx.split_by_patient(patients, fractions=shares, y_true=truth, labels=["Edema"], rng=0)
        for shares in ((0.75, 0.25), (0.5, 0.5))
    ]
    head, in_part, images, _, edema = cells(splits[0])
    assert head[1:] == ["train", "test"]
    assert in_part[1:] == [str(len(set(patients[part]))) for part in splits[0]]
    assert images[1:] == [f"{len(part)} ({len(part) / 2:.1f})" for part in splits[0]]
    assert edema[1:] == [f"{truth[p].sum()} ({100 * truth[p].mean():.1f})" for p in splits[0]]
    assert cells(fx.Table.concat(splits)) == cells(splits[0]) + cells(splits[1])


def test_a_check_for_leaks_counts_each_parts_leaking_patients(tmp_path):
    path, page = tmp_path / "split.csv", tmp_path / "leaks.html"
    path.write_text("image,patient,split\na,P1,train\nb,P2,train\nc,P2,test\nd,P2,test\n")
    assert run_app(["split", str(path), "--check", "--output", str(page)]) == 1
    lines = {line[0]: line[1:] for line in Parsed(page.read_text()).lines}
    by_part = dict(zip(lines["Characteristic"], lines["also in another part (%)"], strict=True))
    assert by_part == {"train": "1 (50.0)", "test": "1 (100.0)"}
