"""Faults in the thresholds that `classify` is given."""

from tests.io.remedies import Fault

SAVED = {"format": "fastcxr-thresholds", "format_version": 1, "thresholds": {"Edema": 0.5}}
FILES = {"t.csv": "id,Edema\na,1\nb,0\n", "p.csv": "id,Edema\na,0.7\nb,0.2\n"}
THRESHOLDS = [
    Fault(
        "other_model",
        "classify t.csv p.csv --metric f1 --threshold c.json",
        FILES | {"c.json": SAVED | {"model": "densenet"}},
        [("--threshold p=c.json", 1)],
    ),
    Fault(
        "unnamed_model",
        "classify t.csv p.csv --metric f1 --threshold q=0.5",
        FILES,
        [("--threshold p=<0.5>", 1)],
    ),
    Fault(
        "threshold_scale",
        "classify t.csv p.csv --metric f1 --threshold 0.5",
        FILES | {"p.csv": "id,Edema\na,0.3\nb,-2\n"},
        [("--threshold 0.0", 1), ("--cut-as-given", 0)],
    ),
]
