"""Every kind of input error, with each remedy that it gives. The cases are in `faults/`."""

import ast
from pathlib import Path

import pytest

import fastcxr.io
from tests.io.faults.boxes import DETECTION
from tests.io.faults.findings import FINDINGS
from tests.io.faults.formats import FORMATS
from tests.io.faults.joins import JOINS
from tests.io.faults.maps import MAPS
from tests.io.faults.ratings import RATINGS
from tests.io.faults.reports import REPORTS
from tests.io.faults.splits import SPLITS
from tests.io.faults.thresholds import THRESHOLDS
from tests.io.remedies import follow

FAULTS = [*FORMATS, *JOINS, *FINDINGS, *DETECTION, *SPLITS, *MAPS, *REPORTS, *RATINGS, *THRESHOLDS]


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.kind)
def test_the_advice_leads_to_the_right_result(fault, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    follow(fault)


def kinds_raised(path):
    """`InputError(kind=)`, and the fourth argument of `sheet.error` and `findings.refuse`."""
    for call in ast.walk(ast.parse(path.read_text())):
        name = isinstance(call, ast.Call) and ast.unparse(call.func).rpartition(".")[2]
        if name == "InputError" and "message_of" not in ast.unparse(call):
            [kind] = [keyword.value for keyword in call.keywords if keyword.arg == "kind"]
        elif name in ("error", "refuse") and len(call.args) > 3:
            kind = call.args[3]
        else:
            continue
        yield kind.value if isinstance(kind, ast.Constant) else None


def test_every_kind_of_error_is_followed():
    ours = Path(fastcxr.io.__file__).parent.rglob("*.py")
    raised = {kind for path in ours for kind in kinds_raised(path)} - {None}
    assert len(raised) > 50
    assert raised <= {fault.kind for fault in FAULTS}
