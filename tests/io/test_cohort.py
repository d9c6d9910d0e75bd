"""Joining labels and predictions. All rows are made up, also those under a data set's header."""

import json

import numpy as np
import pytest

import fastcxr.io
from fastcxr import InputError
from fastcxr.data.findings import CHEXPERT_14
from fastcxr.io import Reader, read_labels

TRUTH = "image,patient,sex,Edema,Mass\na.png,1,F,1,0\nb.png,1,F,0,1\nc.png,2,M,1,1\nd.png,3,M,0,0\n"
SCORES = "image,Edema,Mass\nc.png,.5,.6\na.png,.1,.2\nb.png,.3,.4\n"
Y_TRUE, Y_SCORE = [[1, 0], [0, 1], [1, 1]], [[0.1, 0.2], [0.3, 0.4], [0.5, 0.6]]
ROWS = dict(zip("abc", Y_SCORE, strict=True))

MIMIC = (
    "subject_id,study_id,Atelectasis,Cardiomegaly,Consolidation,Edema,Enlarged Cardiomediastinum,"
    "Fracture,Lung Lesion,Lung Opacity,No Finding,Pleural Effusion,Pleural Other,Pneumonia,"
    "Pneumothorax,Support Devices\n"
    "19000001,59000001,,,,1.0,,,,,,,,,,\n19000001,59000002,,,,,,,,,1.0,,,,,\n"
    "19000002,59000003,,,,-1.0,,,,,,,,,,\n"
)
IMAGES = [("aa", 1, 1, "PA"), ("bb", 1, 1, "LATERAL"), ("cc", 1, 2, "AP"), ("dd", 2, 3, "AP")]
METADATA = "dicom_id,subject_id,study_id,ViewPosition,Rows\n" + "".join(
    f"{image},1900000{patient},5900000{study},{view},9\n" for image, patient, study, view in IMAGES
)
SPLIT = "dicom_id,study_id,subject_id,split\n" + "".join(
    f"{image},5900000{study},1900000{patient},{'test' if patient == 1 else 'validate'}\n"
    for image, patient, study, _ in IMAGES
)
PER_IMAGE = "dicom_id,Edema\ndd,.5\nbb,.75\ncc,.125\naa,.25\n"


@pytest.fixture
def file(tmp_path):
    def write(text):
        path = tmp_path / f"file{len(list(tmp_path.iterdir()))}.csv"
        path.write_text(text)
        return path

    return write


def scores_of(cohort):
    [scores] = cohort.y_score.values()
    return scores.tolist()


def long(header, values):
    cells = [(i, name, row[at]) for i, row in values.items() for at, name in enumerate(header[1:])]
    return header[0] + "\n" + "".join(f"{i},{name},{value}\n" for i, name, value in cells)


def assert_is_the_cohort(cohort):
    assert sorted(cohort.labels) == ["Edema", "Mass"]
    order = np.argsort(cohort.labels)
    assert cohort.y_true[:, order].tolist() == Y_TRUE
    assert np.array(scores_of(cohort))[:, order].tolist() == Y_SCORE


@pytest.mark.parametrize(
    "text",
    [
        SCORES,
        ",Path,mass_prob,Prob Oedema\n0,x/A.jpg,.2,.1\n1,x/B.jpg,.4,.3\n2,x/C.jpg,.6,.5\n",
        ",Edema,Mass\na,.1,.2\nb,.3,.4\nc,.5,.6\n",
        "film,resnet_Edema,resnet_Mass\na.png,.1,.2\nb.png,.3,.4\nc.png,.5,.6\n",
        "id,Edema,Edema_pred,Mass_true,Mass,Hernia\na,1,.1,0,.2,0\nb,0,.3,1,.4,0\nc,1,.5,1,.6,0\n",
        "id,Edema,Mass\n['a.png'],.1,.2\nb'b.png',.3,.4\n\"('c.png',)\",.5,.6\n",
        json.dumps(
            {
                name: {f"{i}.png": row[at] for i, row in ROWS.items()}
                for at, name in enumerate(["Edema", "Mass"])
            }
        ),
        long(["id,finding,probability", "Edema", "mass"], ROWS),
        json.dumps([{"id": i, "scores": {"Edema": e, "Mass": m}} for i, (e, m) in ROWS.items()]),
    ],
)
def test_predictions_as_people_write_them(text, file):
    cohort = read_labels(file(TRUTH), file(text))
    assert_is_the_cohort(cohort)
    assert cohort.ids.tolist() == ["a.png", "b.png", "c.png"]
    assert cohort.patients.tolist() == [1, 1, 2]


@pytest.mark.parametrize(
    "text",
    [
        "id,Edema,Mass\na,yes,no\nb,False,TRUE\nc,1.0,1\n",
        "id,gt_Edema,gt_Mass\na,1,0\nb,0,1\nc,1,1\n",
        "id,labels\na,Edema\nb,Mass\nc,Mass|edema\nd,\n",
        "id,labels\na,['Edema']\nb,['Mass']\nc,\"['Edema', 'Mass']\"\n",
        "id,label\na,Edema\nb,Mass\nc,Edema\nc,Mass\n",
        long(["id,label,value", "Edema", "Mass"], dict(zip("abc", Y_TRUE, strict=True))),
        # VinDr's boxes, and its labels from three readers
        "image_id,class_name,x_min,y_min,x_max,y_max\na,Edema,1,1,2,2\na,Edema,0,0,1,1\n"
        "b,Mass,1,1,2,2\nc,Mass,1,1,2,2\nc,Edema,1,1,2,2\nd,No finding,,,,\n",
        "image_id,rad_id,Edema,Mass,Other diseases\n"
        + "".join(
            f"{i},R1,{e},{m},0\n{i},R2,{1 - e},{m},0\n{i},R3,{e},{1 - m},1\n"
            for i, (e, m) in zip("abc", Y_TRUE, strict=True)
        ),
        # MS-CXR
        "dicom_id,category_name,label_text,path,x,y,w,h,image_width,image_height\n"
        + "".join(
            f'{i},{name},"some, text",files/p19/p19000001/s59000001/{i}.jpg,1,1,1,1,9,9\n'
            for i, name in zip("abcc", ["Edema", "Mass"] * 2, strict=True)
        ),
    ],
)
def test_truths_as_people_write_them(text, file):
    assert_is_the_cohort(read_labels(file(text), file(SCORES)))


@pytest.mark.parametrize(
    "text",
    [
        "Edema_true,Mass_true,Edema,Mass\n1,0,.1,.2\n0,1,.3,.4\n1,1,.5,.6\n",
        "id,Edema,Mass,p_Mass,p_Edema\na,1,0,.2,.1\nb,0,1,.4,.3\nc,1,1,.6,.5\n",
        "id,Finding Labels,Edema,Mass\na,Edema,.1,.2\nb,Mass,.3,.4\nc,Edema|Mass,.5,.6\n",
        "id,label,y_true,y_score\na,Edema,1,.1\na,Mass,0,.2\nb,Edema,0,.3\nb,Mass,1,.4\n"
        "c,Edema,1,.5\nc,Mass,1,.6\n",
    ],
)
def test_truth_and_predictions_in_one_file(text, file):
    path = file(text)
    assert_is_the_cohort(read_labels(path, path))


@pytest.mark.parametrize("header", ["y_true,y_score", "label,pred", "Edema,prob", "target,model_a"])
def test_one_finding(header, file):
    path = file(f"{header}\n1,.7\n0,.2\n0,.4\n")
    cohort = read_labels(path, path)
    assert (cohort.y_true.tolist(), scores_of(cohort)) == ([[1], [0], [0]], [[0.7], [0.2], [0.4]])


def test_a_truth_is_never_scored_against_itself(file):
    for text in (TRUTH, "id,labels\na,Edema\nb,Mass\n", "id,label,value\na,Edema,1\nb,Edema,0\n"):
        path = file(text)
        with pytest.raises(InputError, match="has no predictions"):
            read_labels(path, path)


@pytest.mark.parametrize("names", ["Edema,Mass,Mass_pred", "gt_Edema,gt_Mass,Mass"])
def test_labels_that_a_file_of_scores_repeats_are_not_scored(names, file):
    cohort = read_labels(file(TRUTH), file(f"id,{names}\na,1,0,.2\nb,0,1,.4\n"))
    assert (cohort.labels, scores_of(cohort)) == (("Mass",), [[0.2], [0.4]])


def test_a_patient_in_two_spellings_is_one(file):
    truth = file("id,patient,Edema\na,P1,1\nb,p1,0\nc,007,1\nd,7,0\n")
    cohort = read_labels(truth)
    assert cohort.patients.tolist() == ["P1", "P1", "007", "007"]
    assert "count as one patient" in str(cohort.notes)
    assert len(set(read_labels(truth, reader=Reader(exact_ids=True)).patients)) == 4


def test_uncertain_decisions_have_no_mean(file):
    scores = file("dicom_id,Edema\naa,-1\nbb,0\n")
    with pytest.raises(InputError, match=r"line 2.*aggregate='max'"):
        read_labels(file(MIMIC), scores, metadata=file(METADATA), aggregate="mean")


def test_a_row_of_chexperts_training_file(file):
    header = "Path,Sex,Age,Frontal/Lateral,AP/PA," + ",".join(CHEXPERT_14)
    path = "CheXpert-v1.0-small/train/patient99999/study1/view1_frontal.jpg"
    cohort = read_labels(file(f"{header}\n{path},Male,50,Frontal,AP,,1.0,-1.0,0.0{',' * 10}\n"))
    assert (cohort.labels, cohort.missing) == (CHEXPERT_14, "negative")
    np.testing.assert_array_equal(cohort.y_true[0, :4], [np.nan, 1, -1, 0])
    assert cohort.patients.tolist() == ["patient99999"]


def test_every_reader_is_exported():
    assert all(callable(getattr(fastcxr.io, name)) for name in fastcxr.io.__all__)


def test_position_is_used_only_without_names_and_on_request(file, tmp_path):
    truth, array = file(TRUTH), tmp_path / "scores.npy"
    np.save(array, np.array(Y_SCORE)[::-1, ::-1])
    order = file("c.png\nb.png\na.png\n")
    with pytest.raises(InputError, match="by_position=True"):
        read_labels(truth, array, subset=order)
    with pytest.raises(InputError, match=r"3 rows and the truth has 4"):
        read_labels(truth, array, by_position=True)
    cohort = read_labels(truth, array, subset=order, labels=["Mass", "Edema"], by_position=True)
    assert scores_of(cohort) == [row[::-1] for row in Y_SCORE]
    assert_is_the_cohort(read_labels(truth, file(SCORES), by_position=True))
    for nameless in (json.dumps(ROWS), "a.png,.1,.2\nb.png,.3,.4\nc.png,.5,.6\n"):
        with pytest.raises(InputError, match="by_position=True"):
            read_labels(truth, file(nameless))
        assert_is_the_cohort(read_labels(truth, file(nameless), by_position=True))


def test_arrays(file, tmp_path):
    names = {"ids": ["a", "b", "c"], "labels": ["Edema", "Mass"]}
    np.savez(scores := tmp_path / "scores.npz", **names, probs=Y_SCORE)
    assert_is_the_cohort(read_labels(file(TRUTH), scores))
    np.savez(both := tmp_path / "both.npz", **names, y_true=Y_TRUE, y_score=Y_SCORE)
    assert_is_the_cohort(read_labels(both, both))
    np.savez(both, y_true=Y_TRUE, y_pred=Y_SCORE)
    assert scores_of(read_labels(both, both)) == Y_SCORE
    np.save(truth := tmp_path / "truth.npy", Y_TRUE)
    np.save(scores := tmp_path / "scores.npy", Y_SCORE)
    assert_is_the_cohort(read_labels(truth, scores, labels=names["labels"], by_position=True))


def test_mimic_images_meet_their_studies(file):
    truth, scores, metadata = file(MIMIC), file(PER_IMAGE), file(METADATA)
    reader = Reader()
    cohort = read_labels(truth, scores, metadata=metadata, reader=reader)
    np.testing.assert_array_equal(cohort.y_true, [[1], [np.nan], [-1]])
    assert (scores_of(cohort), cohort.missing) == ([[0.75], [0.125], [0.5]], "negative")
    assert cohort.patients.tolist() == [19000001, 19000001, 19000002]
    assert "maximum" in str(reader.notes) and "count as negative" in str(reader.notes)
    assert scores_of(read_labels(truth, scores, metadata=metadata, aggregate="mean"))[0] == [0.5]
    with pytest.raises(InputError, match="metadata="):
        read_labels(truth, scores)
    with pytest.raises(InputError, match=r"differ in 'ViewPosition'.*where="):
        cohort.subgroups("view")
    where = {"split": "test", "ViewPosition": ["pa", "AP"]}
    frontal = read_labels(truth, scores, metadata=[metadata, file(SPLIT)], where=where)
    assert scores_of(frontal) == [[0.25], [0.125]]
    assert frontal.subgroups("view").tolist() == ["PA", "AP"]
    listed = read_labels(truth, scores, metadata=metadata, subset=file("aa\ndd\n"))
    assert scores_of(listed) == [[0.25], [0.5]]
    with pytest.raises(InputError, match="line 2: this id has no prediction"):
        read_labels(
            truth, file("dicom_id,Edema\naa,.1\n"), metadata=metadata, subset=file("aa\nbb\n")
        )


@pytest.mark.parametrize(
    ("truth", "scores"),
    [
        (MIMIC, "path,Edema\np19000001/s59000001/a.jpg,.2\np19000001/s59000001/b.jpg,.7\n"),
        ("study_id,Edema\n1,1\n2,0\n", "image_id,study_id,Edema\n1,1,.2\n2,1,.7\n"),
        (
            "Study,Edema\nCheXpert-v1.0/test/patient99999/study1,1\n",
            "Path,Edema\ntest/patient99999/study1/view1_frontal.jpg,.7\n"
            "test/patient99999/study1/view2_lateral.jpg,.2\n",
        ),
    ],
)
def test_studies_are_found_in_paths_and_columns(truth, scores, file):
    assert scores_of(read_labels(file(truth), file(scores))) == [[0.7]]


def test_rsna_boxes_become_one_label_for_each_image(file):
    truth = file("patientId,x,y,width,height,Target\nu,,,,,0\nv,1,1,1,1,1\nv,0,0,1,1,1\n")
    cohort = read_labels(truth, file("patientId,Pneumonia\nv,.9\nu,.2\n"))
    assert (cohort.y_true.tolist(), scores_of(cohort)) == ([[0], [1]], [[0.2], [0.9]])


def test_votes(file):
    truth = file("image_id,rad_id,Edema\na,R1,1\na,R2,0\nb,R1,1\nb,R2,1\nc,R1,0\n")
    for vote, expected in {"majority": [-1, 1, 0], "any": [1, 1, 0], "all": [0, 1, 0]}.items():
        assert read_labels(truth, vote=vote).y_true.ravel().tolist() == expected


def test_subgroups_in_ranges(file):
    truth = file("id,Patient Age,Sex,Edema\na,039Y,F,1\nb,40,f,0\nc,75,F,0\nd,,,1\n")
    cohort = read_labels(truth)
    assert cohort.subgroups("age", [40, 60]).tolist() == ["<40", "40 to <60", ">=60", "unknown"]
    assert cohort.subgroups("sex").tolist() == ["F", "F", "F", "unknown"]


@pytest.mark.parametrize(
    ("truth", "scores", "message"),
    [
        (TRUTH, SCORES + "z.png,.1,.1\n", "line 5, column 'image': 'z.png' has no truth"),
        (TRUTH, SCORES + "a.png,.1,.1\n", "line 5.*'a.png' is repeated from line 3"),
        (TRUTH, SCORES + "a,.1,.1\n", "line 5"),
        (TRUTH + "a.png,1,F,1,0\n", SCORES, "line 6.*'a.png' is repeated from line 2"),
        (TRUTH, SCORES.replace(".3", "nan"), "line 4, column 'Edema': the score is blank"),
        (TRUTH.replace("F,0,1", "F,,1"), SCORES, "line 3, column 'Edema'.*missing="),
        (TRUTH.replace("F,0,1", "F,2,1"), SCORES, "line 3, column 'Edema': 2 is no label"),
        (SCORES, TRUTH.replace("d.png,3,M,0,0\n", ""), "truth before the predictions"),
        (TRUTH, "id,Edema_prob,Edema_pred\na,.2,1\nb,.3,0\n", "{'score': 'Edema_prob'}"),
        (TRUTH, "path,image,Edema\nx,a.png,.1\ny,a.png,.2\n", "line 3.*'a.png' is repeated"),
        (TRUTH, "id,Hernia\na,.2\n", "no predictions for a finding"),
        (TRUTH, "id,no_Edema,no_Mass\na,.2,.1\n", "no predictions for a finding"),
        (TRUTH, "patient,Edema\n1,.2\n", "has several"),
        (TRUTH, "id,label,score\na,Edema,.1\na,Edema,.2\n", "line 3.*repeated"),
    ],
)
def test_refusals(truth, scores, message, file):
    with pytest.raises(InputError, match=message):
        read_labels(file(truth), file(scores))


def test_a_subset_and_every_model_must_be_predicted_in_full(file):
    truth, scores = file(TRUTH), file(SCORES)
    assert read_labels(truth, scores, subset=file("b\na\n")).ids.tolist() == ["a.png", "b.png"]
    with pytest.raises(InputError, match=r"no prediction for 1 of the 2 ids.*d\.png"):
        read_labels(truth, scores, subset=file("a.png\nd.png\n"))
    with pytest.raises(InputError, match="another model predicts"):
        read_labels(truth, scores, file(SCORES + "d.png,.1,.1\n"))


def test_published_files(data):
    nih = read_labels(data / "nih/Data_Entry_2017_v2020.csv.gz", subset=data / "nih/test_list.txt")
    assert (len(nih.ids), len(set(nih.patients)), len(nih.labels)) == (25_596, 2_797, 15)
    assert read_labels(data / "nih/BBox_List_2017.csv").y_true.shape == (880, 8)
    rsna = read_labels(data / "rsna/stage_2_train_labels.csv")
    assert (rsna.y_true.shape, rsna.y_true.sum()) == ((26_684, 1), 6_012)


def test_a_models_column_of_the_truths_studies_is_not_taken_for_patients(tmp_path):
    studies, images = tmp_path / "studies.csv", tmp_path / "images.csv"
    studies.write_text("study_id,Edema\n" + "".join(f"s{n},{n % 2}\n" for n in range(40)))
    scores = "".join(f"d{n},s{n // 2},{n / 100}\n" for n in range(80))
    images.write_text("dicom_id,study_id,Edema\n" + scores)
    cohort = read_labels(studies, images)
    assert cohort.patients is None and len(cohort.y_true) == 40
