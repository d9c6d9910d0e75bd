"""Build the manual as a site: sphinx-build -W docs build/manual"""

import re
import subprocess
import sys
import textwrap
from pathlib import Path

import fastcxr
from fastcxr.cli.app import COMMANDS

project, release = "fastcxr", fastcxr.__version__
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc"]
root_doc = "contents"  # holds the menu, so that index.md is plain Markdown
default_role = "py:obj"
myst_heading_anchors = 3
smartquotes = False  # they would spoil "values" and --flags

# Every result inherits the same output methods, so reference.rst shows them only for Table.
autodoc_default_options = {"members": True, "inherited-members": "Outputs, Tabular, tuple"}
autodoc_typehints = "none"
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_show_copyright = False

PUBLIC = set(re.findall(r"`(\w+)", Path(__file__).with_name("api.md").read_text("utf-8")))


def skip_private_names(app, kind, name, member, skip, options):
    return skip or name not in PUBLIC


def hide_private_constructors(app, kind, name, member, options, signature, returns):
    is_private = kind == "class" and "Parameters\n" not in member.__doc__
    return ("", None) if is_private else None


def add_help_of_commands(app, page, source):
    if page != "commands":
        return
    for name in COMMANDS:
        text = subprocess.check_output(
            [sys.executable, "-m", "fastcxr", name, "--help"], encoding="utf-8"
        )
        heading = f"{name}\n{'-' * len(name)}"
        source[0] += f"\n{heading}\n\n.. code-block:: text\n\n{textwrap.indent(text, '   ')}"


def setup(app):
    app.connect("source-read", add_help_of_commands)
    app.connect("autodoc-skip-member", skip_private_names)
    app.connect("autodoc-process-signature", hide_private_constructors, priority=400)
