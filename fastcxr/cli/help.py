"""A command's `--help`: the few flags that most runs need, and then the rest by task."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from typer.core import TyperCommand

F = TypeVar("F", bound=Callable[..., Any])

MOST_RUNS = "Most runs"
CHOOSING_CASES = "Choosing cases"
READING_FILES = "Reading files"

# Where a flag stands unless its command says otherwise. These follow the command's own sections.
_SHARED_SECTIONS = {
    CHOOSING_CASES: "subset where metadata",
    "Comparing models": "model baseline relative rank folds margin",
    "Subgroups and groups of findings": "by reference_group worst_gap balance label_group "
    "min_patients",
    "Intervals and tests": "n_resamples seed confidence_level method resample_by alternative "
    "adjust adjust_across simultaneous undefined",
    "Planning a study": "plan_width plan_difference plan_power",
    "Output": "output format report per_row digits percent layout no_counts caption latex_label "
    "quiet",
    READING_FILES: "column rename exact_ids common_ids delimiter decimal encoding header_row sheet",
}
_UNLISTED = "Other options"


def sections(flags_by_title: Mapping[str, str]) -> Callable[[F], F]:
    """Arrange a command's flags, given as the names of their parameters with spaces between.

    `MOST_RUNS` goes first, and may name shared flags. The title of a shared section adds to it.
    """

    def mark(command: F) -> F:
        command.__dict__["sections"] = flags_by_title
        return command

    return mark


def with_sections(command: Callable[..., Any]) -> type[TyperCommand]:
    """The class with which Typer shows this command's help."""
    listed: Mapping[str, str] = getattr(command, "sections", {})
    titles = [*(title for title in listed if title not in _SHARED_SECTIONS), *_SHARED_SECTIONS]

    class SectionedCommand(TyperCommand):
        def format_options(self, ctx: Any, formatter: Any) -> None:
            parameters = {str(parameter.name): parameter for parameter in self.get_params(ctx)}
            arguments = [
                name for name in parameters if not parameters[name].opts[0].startswith("-")
            ]
            title_of = dict.fromkeys(arguments, "Arguments")
            for title, names in (*listed.items(), *_SHARED_SECTIONS.items()):
                title_of |= {name: title for name in names.split() if name not in title_of}
            title_of |= {name: _UNLISTED for name in parameters if name not in title_of}
            for title in ("Arguments", *titles, _UNLISTED):
                names_here = (name for name in title_of if title_of[name] == title)
                shown = (parameters[name] for name in names_here if name in parameters)
                if records := list(filter(None, (each.get_help_record(ctx) for each in shown))):
                    with formatter.section(title):
                        formatter.write_dl(records)

    return SectionedCommand if listed else TyperCommand
