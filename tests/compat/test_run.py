import os
import subprocess
import sys
from pathlib import Path

import pytest

import fastcxr as fx
from fastcxr.cli.app import run_app

SCRIPT = """
import sys
from sklearn.metrics import roc_auc_score
from neighbour import TRUTH

if __name__ == "__main__":
    print(roc_auc_score(TRUTH, [0.2, 0.3, 0.6, 0.9]), sys.argv[1:])
    sys.exit(7)
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "evaluate.py").write_text(SCRIPT)
    (tmp_path / "neighbour.py").write_text("TRUTH = [0, 1, 0, 1]")
    monkeypatch.setattr(sys, "argv", list(sys.argv))
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield tmp_path
    sys.modules.pop("neighbour", None)
    fx.unpatch_sklearn()


def test_a_script_keeps_its_arguments_imports_and_exit_status(folder):
    done = subprocess.run(
        [sys.executable, "-m", "fastcxr", "run", folder / "evaluate.py", "--help", "-q", "--", "a"],
        capture_output=True,
        text=True,
        check=False,
        env=os.environ | {"PYTHONPATH": str(Path(fx.__file__).parents[1])},
    )
    assert done.stdout == "0.75 ['--help', '-q', '--', 'a']\n"
    assert "1 of 1 scikit-learn calls" in done.stderr
    assert done.returncode == 7


def test_a_module_quietly(folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)
    assert run_app(["run", "--quiet", "-m", "evaluate", "x"]) == 7
    assert capsys.readouterr() == ("0.75 ['x']\n", "")


@pytest.mark.parametrize(
    ("source", "error"),
    [("import fastcxr\nfastcxr.auroc([0, 5], [1, 2])", "InputError"), ("x = (", "SyntaxError")],
)
def test_an_error_is_the_scripts_own(folder, capsys, source, error):
    (folder / "broken.py").write_text(source)
    assert run_app(["run", str(folder / "broken.py")]) == 1
    lines = capsys.readouterr().err.splitlines()
    assert "broken.py" in next(line for line in lines if "File" in line)
    assert any(error in line for line in lines)


@pytest.mark.parametrize("arguments", [["absent.py"], ["-m", "absent_module"]])
def test_nothing_to_run(folder, capsys, arguments):
    assert run_app(["run", *arguments]) == 2
    assert arguments[-1] in capsys.readouterr().err
