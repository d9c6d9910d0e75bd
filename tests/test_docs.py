"""The manual's examples run, its links lead somewhere, and it names all that is public."""

import importlib
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from fastcxr.cli.app import COMMANDS
from tests.conftest import DATA, unavailable

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@each_page
def test_examples_run(page, tmp_path):
    """Blocks marked `python` run as one script, then those marked `sh`, in the same folder."""
    script, commands = ("\n".join(blocks(page, language)) for language in ("python", "sh"))
    if re.search(r"\b(torch|monai)", script) and not importlib.util.find_spec("monai"):
        unavailable("torch and MONAI are not installed")
    if 'protocol="nltk"' in script and not DATA.is_dir():
        unavailable("NLTK's data is absent")
    if "data/" in script + commands:  # the public files, as the page says to keep them
        if not DATA.is_dir():
            unavailable(f"{DATA} is absent; set FASTCXR_DATA")
        (tmp_path / "data").symlink_to(DATA.resolve())
    environment = os.environ | {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "MPLBACKEND": "Agg",
        "NLTK_DATA": str(DATA / "nltk_data"),
    }
    (tmp_path / "page.py").write_text(script, "utf-8")
    for command in ([sys.executable, "page.py"], ["bash", "-euo", "pipefail", "-c", commands]):
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text("utf-8"), re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@each_page
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


@pytest.mark.parametrize(
    "module", ["fastcxr", "fastcxr.io", "fastcxr.plot", "fastcxr.compat.sklearn"]
)
def test_every_public_name_is_in_the_api_page(module):
    page = (ROOT / "docs/api.md").read_text("utf-8")
    package = importlib.import_module(module)
    assert [name for name in package.__all__ if not re.search(rf"`{name}\b", page)] == []
    assert [name for name in package.__all__ if not getattr(package, name).__doc__] == []


def test_every_command_is_in_the_list_of_commands():
    page = (ROOT / "docs/command-line.md").read_text("utf-8")
    assert [name for name in COMMANDS if not re.search(rf"^\| \[?`{name}`", page, re.M)] == []
