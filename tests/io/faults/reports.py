"""Faults in files of reports, of their labels and of other tools' scores."""

from fastcxr.text.inputs.finding_labels import FINDINGS
from tests.io.remedies import Fault

# The one generated report equals its reference, or shares no word with it.
SAID, UNSAID = "heart is large", "no edema seen"
TEXTS = {"t.csv": f"id,report\na,{SAID}\n", "m.csv": f"id,report\na,{SAID}\n"}
TWO_MODELS = {"n.csv": f"id,report\na,{SAID}\n", "s.csv": "id,model,green\na,m,1\na,n,1\n"}


def texts(kind, files, *remedies, arguments="--metric rouge"):
    return Fault(kind, f"reports t.csv m.csv {arguments}", TEXTS | files, list(remedies))


def scored(kind, scores):
    """Each model's ROUGE, and each one's score from the file."""
    files, remedy = TWO_MODELS | {"s.csv": scores}, (TWO_MODELS, [1, 1, 1, 1])
    return texts(kind, files, remedy, arguments="n.csv --scores s.csv --metric rouge")


# ROUGE-L is 1 for the first pair and 0 for the second.
TRUTH = "id,report\na,no effusion\nb,clear lungs\n"
MODEL = "id,report\na,no effusion\nb,large heart\n"
LINES = "no effusion\nlarge heart\n"
ROUGE = "reports truth.csv model.csv --metric rouge"
F1 = "reports truth.csv model.csv --zero-division 0"
# One report with Edema and Cardiomegaly, of which the model has only Edema.
ONE_OF_TWO = [2 / 3, 1 / 14, 2 / 3, 1 / 5, 0, 2 / 3]
BOTH, EDEMA = (
    [int(name in present) for name in FINDINGS]
    for present in (["Edema", "Cardiomegaly"], ["Edema"])
)


def labelled(labels):
    return ",".join(FINDINGS) + "\n" + ",".join(map(str, labels)) + "\n"


def sides(truth=TRUTH, model=MODEL, **more):
    return {"truth.csv": truth, "model.csv": model} | {f"{k}.csv": v for k, v in more.items()}


REPORTS = [
    texts(
        "two_columns",
        {"t.csv": f"id,findings,impression\na,{SAID},{UNSAID}\n"},
        ("--column reference=findings", 1),
        ("--column reference=impression", 0),
    ),
    texts(
        "two_columns",
        {"t.csv": f"id,report,findings\na,{UNSAID},{SAID}\n"},
        ("--column reference=findings", 1),
        ("--column reference=report", 0),
    ),
    texts(
        "two_columns",
        {"m.csv": f"id,text,answer\na,describe this image,{SAID}\n"},
        ("--column generated=answer", 1),
    ),
    texts("no_column", {"m.csv": f"report\n{SAID}\n"}, ("--by-position", 1)),
    texts(
        "repeated_id",
        {"m.csv": f"id,beam,report\na,1,{SAID}\na,2,{UNSAID}\n"},
        ("--where <beam=1>", 1),
        ("--where <beam=2>", 0),
    ),
    texts("not_text", {"m.csv": 'id,report\na,"[5, 7, 9, 2]"\n'}, (TEXTS, 1)),
    scored("unknown_model", "id,model,green\na,m,1\na,z,0\n"),
    scored("unpaired", "id,model,green\na,m,1\n"),
    # Two sections.
    Fault(
        "two_columns",
        "reports truth.csv --metric rouge",
        sides("findings,impression,model_prediction\nno effusion,normal study,no effusion\n"),
        [("--column reference=findings", 1), ("--column reference=impression", 0)],
    ),
    # A section is no model.
    Fault(
        "no_column",
        "reports truth.csv --metric rouge --column reference=findings",
        sides("findings,impression\nno effusion,normal study\n"),
        [({"truth.csv": "findings,impression,pred\nno effusion,normal study,no effusion\n"}, 1)],
    ),
    # A copy of the references.
    Fault(
        "two_columns",
        ROUGE,
        sides(model="id,report,llava\na,no effusion,no effusion\nb,clear lungs,large heart\n"),
        [("--column generated=llava", 0.5), ("--column generated=report", 1)],
    ),
    # A column whose name says that it is no report.
    Fault(
        "no_column",
        ROUGE,
        sides(model=MODEL.replace("report", "notes")),
        [("--column generated=<notes>", 0.5)],
    ),
    # An empty reference.
    Fault(
        "blank",
        ROUGE,
        sides("id,report\na,no effusion\nb,\n"),
        [("--empty-references drop", 1), ("--empty-references score", 0.5)],
    ),
    # Two checkpoints in one file.
    Fault(
        "repeated_id",
        "reports truth.csv --metric rouge",
        sides(f"id,step,gt,pred\na,old,{SAID},{UNSAID}\na,new,{SAID},{SAID}\n"),
        [("--where step=old", 0), ("--where step=new", 1), ("--by-position", 0.5)],
    ),
    # A row for each section.
    texts(
        "repeated_id",
        {"t.csv": f"id,part,text\na,findings,{SAID}\na,impression,{UNSAID}\n"},
        ("--where part=findings", 1),
        ("--where part=impression", 0),
        ("--column radiologist=part", 1),
    ),
    # A repeated id among scores.
    Fault(
        "repeated_id",
        "reports --scores green.csv",
        {"green.csv": "id,green\na,1\na,1\nb,0\n"},
        [({"green.csv": "id,green\na,1\nb,0\n"}, 0.5)],
    ),
    # Ids under unknown names, in two orders.
    Fault(
        "two_readings",
        ROUGE,
        sides(TRUTH.replace("id", "nr"), "key,report\nb,large heart\na,no effusion\n"),
        [("--column id=nr --column id=key", 0.5), ("--by-position", 0)],
    ),
    # Ids on one side.
    Fault("no_column", ROUGE, sides(model=LINES), [("--by-position", 0.5)]),
    # An unknown heading.
    Fault(
        "two_readings",
        ROUGE,
        sides("no effusion\nclear lungs\n", "befund\n" + LINES),
        [("--header-row model.csv=1", 0.5)],
    ),
    # A shuffled index.
    Fault(
        "two_readings",
        ROUGE,
        sides(",report\n0,no effusion\n1,clear lungs\n", ",report\n1,large heart\n0,no effusion\n"),
        [("--column 'id=column 1'", 0.5), ("--by-position", 0)],
    ),
    # Lists of labels.
    Fault("not_text", F1, sides(f"{BOTH}\n", f"{EDEMA}\n"), [("--labels chexbert", ONE_OF_TWO)]),
    # Class codes.
    Fault(
        "cell",
        F1,
        sides(labelled(BOTH), labelled(2 - present for present in EDEMA)),
        [("--class-codes <generated>", ONE_OF_TWO)],
    ),
    # Scores that lack a report.
    Fault(
        "no_prediction",
        f"{ROUGE} --scores green.csv",
        sides(green="id,green\na,0.25\n"),
        [("--common-ids", [1, 0.25]), ({"green.csv": "id,green\na,0.25\nb,0.75\n"}, [0.5, 0.5])],
    ),
]
