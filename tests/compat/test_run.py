import os
import re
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
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    # Its patches last as long as the process, so only those that run in a new one get them.
    monkeypatch.setattr("fastcxr.compat._on_import.patch_on_import", lambda: None)
    yield tmp_path
    sys.modules.pop("neighbour", None)


def run(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "fastcxr", "run", *arguments],
        capture_output=True,
        text=True,
        check=False,
        env=os.environ | {"PYTHONPATH": str(Path(fx.__file__).parents[1])},
    )


def test_a_script_keeps_its_arguments_imports_and_exit_status(folder):
    done = run(folder / "evaluate.py", "--help", "-q", "--", "a")
    assert done.stdout == "0.75 ['--help', '-q', '--', 'a']\n"
    assert "of 1 scikit-learn calls" in done.stderr
    assert done.returncode == 7


EVERY_HOST = """
import pickle, sys
import numba  # with which even small calls are ours
hosts = {"sklearn", "pycocotools", "pycocoevalcap", "rouge_score", "torch", "torchmetrics"}
assert not hosts & set(sys.modules)

from fastcxr.compat.sklearn import auc
assert auc([0, 1], [1, 1]) == 1  # handed over, which imports scikit-learn
from sklearn.metrics import fbeta_score, hamming_loss, recall_score
assert pickle.loads(pickle.dumps(hamming_loss))([0, 1], [1, 1]) == 0.5
assert recall_score([0, 1], [1, 1]) == 1 and fbeta_score([0, 1], [0, 1], beta=2) == 1

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
box = {"image_id": 1, "category_id": 1, "bbox": [0, 0, 9, 9], "area": 81, "iscrowd": 0, "id": 1}
truth = COCO()
truth.dataset = dict(info={}, images=[{"id": 1}], categories=[{"id": 1}], annotations=[box])
truth.createIndex()
evaluation = COCOeval(truth, truth.loadRes([box | {"score": 1}]), "bbox")
evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
assert round(evaluation.stats[0], 9) == 1 and evaluation.evalImgs[0]["dtIds"] == [1]

from pycocoevalcap.rouge.rouge import Rouge
assert Rouge().compute_score({1: ["no effusion"]}, {1: ["no edema"]})[0] == 0.5
from rouge_score.rouge_scorer import RougeScorer
assert RougeScorer(["rouge1"]).score("no effusion", "no edema")["rouge1"].recall == 0.5
assert "torch" not in sys.modules
"""


def test_hosts_are_patched_as_they_are_imported_and_other_calls_are_timed(folder):
    (folder / "hosts.py").write_text(EVERY_HOST)
    done = run(folder / "hosts.py")
    assert done.returncode == 0, done.stderr
    for share in (
        "2 of 4 scikit-learn",
        "2 of 3 pycocotools",
        "1 of 1 pycocoevalcap",
        "1 of 1 rouge-",
    ):
        assert share in done.stderr
    assert re.search(r"hamming_loss: 0 fast, 1 fell back\n +1 +\d\.\d+ s ", done.stderr)


def test_an_evaluators_own_copy_of_a_host_keeps_its_edits(folder):
    copies = {
        "pycocoevalcap/rouge/rouge.py": "Rouge:\n def compute_score(self, gts, res): return 7, [7]",
        "pycocotools/cocoeval.py": "COCOeval:\n def evaluate(self): return 8",
    }
    for name, source in copies.items():
        (folder / name).parent.mkdir(parents=True)
        (folder / name).write_text(f"class {source}")
        (folder / name.split("/")[0] / "__init__.py").touch()
    (folder / "edited.py").write_text(
        "import numba\n"
        "from pycocoevalcap.rouge.rouge import Rouge\n"
        "from pycocotools.cocoeval import COCOeval\n"
        "print(Rouge().compute_score({1: ['a']}, {1: ['a']}), COCOeval().evaluate())"
    )
    assert run(folder / "edited.py").stdout == "(7, [7]) 8\n"


AT_EXIT_AND_IN_WORKERS = """
import atexit, pickle, sys
from joblib import Parallel, delayed

class Result:
    pass

def maker_of_metric():
    from sklearn.metrics import f1_score
    return f1_score.__module__

print(*Parallel(n_jobs=2)([delayed(maker_of_metric)()]))
atexit.register(lambda: print(type(pickle.loads(pickle.dumps(Result()))) is Result, sys.argv[1]))
"""


def test_workers_are_patched_and_a_script_pickles_its_classes_at_exit(folder):
    (folder / "parallel.py").write_text(AT_EXIT_AND_IN_WORKERS)
    done = run(folder / "parallel.py", "x")
    assert done.stdout == "fastcxr.compat.sklearn\nTrue x\n", done.stderr


def test_a_package_runs_its_main_module(folder, monkeypatch, capsys):
    (folder / "scoring").mkdir()
    (folder / "scoring/__init__.py").write_text("NAME = 'scoring'")
    (folder / "scoring/__main__.py").write_text("from . import NAME\nprint(NAME, __name__)")
    monkeypatch.chdir(folder)
    assert run_app(["run", "-q", "-m", "scoring"]) == 0
    assert capsys.readouterr().out == "scoring __main__\n"


def test_a_mistake_is_told_in_a_new_process_too(folder):
    done = run("-q", folder / "absent.py")
    assert (done.returncode, "absent.py" in done.stderr) == (2, True)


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
