"""Four made-up reports, and ways to save them."""

import csv
import io
import json
from pathlib import Path

import numpy as np
import polars as pl

from fastcxr.text.inputs.finding_labels import FINDINGS
from tests.conftest import optional

IDS = ["s3", "s1", "s4", "s2"]
REFERENCES = [
    "No effusion, no edema; heart normal.",
    'A "mass" of 3,5 cm.',
    "Épanchement pleural",
    "Lungs are clear.",
]
HYPOTHESES = ["No effusion.", "A mass, on the left.", "Pleural effusion", "Clear lungs."]
OTHER_TEXT = [f"Advise a scan in {weeks} weeks." for weeks in range(4)]
LABELS = np.random.default_rng(0).choice([1, 0, -1, np.nan], (2, 4, 14))


def write(name, content):
    if isinstance(content, pl.DataFrame):
        if name.endswith("xlsx"):
            optional("xlsxwriter")
        formats = {".xlsx": "excel", ".jsonl": "ndjson"}
        getattr(content, f"write_{formats.get(Path(name).suffix, Path(name).suffix[1:])}")(name)
    elif isinstance(content, str | bytes):
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    else:
        Path(name).write_text(json.dumps(content))
    return name


def as_csv(rows, **dialect):
    stream = io.StringIO()
    csv.writer(stream, **dialect).writerows(rows)
    return stream.getvalue()


def assert_texts(found, references=REFERENCES, hypotheses=HYPOTHESES):
    assert found.references == [[text] for text in references]
    assert list(found.hypotheses.values()) == [hypotheses]


def labelled(values, **columns):
    findings = pl.DataFrame(values, FINDINGS, orient="row").fill_nan(None)
    return findings.with_columns(**{name: pl.Series(cells) for name, cells in columns.items()})
