"""One run of a command: its options, its messages and its output files."""

import shlex
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from fastcxr._runtime.errors import (
    FastcxrWarning,
    InputError,
    check_choice,
    message_of,
    notes_of,
)
from fastcxr._runtime.messages import Message
from fastcxr.cli.comparing import ComparingOptions, refuse_flags
from fastcxr.cli.messages import progress, say
from fastcxr.cli.options import FORMATS, ReadingOptions, ResamplingOptions, WritingOptions
from fastcxr.cli.outputs import check_apart, check_writable
from fastcxr.data.notes import condensed
from fastcxr.display.formats import office
from fastcxr.display.outputs import as_text, save
from fastcxr.display.saving import PER_ROW_SUFFIXES, check_suffix, write_text
from fastcxr.results.table import Table
from fastcxr.study.families.base import Figure, ProgressBars, StudyData, no_progress
from fastcxr.study.metrics import MetricRequest
from fastcxr.study.models import ModelSet
from fastcxr.study.study import Study

if TYPE_CHECKING:
    from fastcxr.io.reader import Reader
    from fastcxr.study.cases import ModelCases


_OF_DIFFERENCES = ("alternative", "simultaneous", "undefined", "adjust", "margin")


@dataclass(frozen=True)
class SharedOptions:
    """The flags that commands share, as they were parsed."""

    GROUPS: ClassVar[tuple[Any, ...]] = (
        ComparingOptions,
        ResamplingOptions,
        WritingOptions,
        ReadingOptions,
    )

    comparing: ComparingOptions
    resampling: ResamplingOptions
    writing: WritingOptions
    reading: ReadingOptions
    flags: frozenset[str]  # all that the command has, so that a message can name them

    @cached_property
    def reader(self) -> "Reader":
        reader = self.reading.reader()
        reader.needs_patients = self.resampling.resample_by != "image"
        if not self.writing.quiet:
            reader.announce = say
        return reader

    @property
    def progress(self) -> ProgressBars:
        return no_progress if self.writing.quiet else progress

    def study(
        self, data: StudyData, models: ModelSet, metrics: MetricRequest, *, delong: bool = False
    ) -> Study:
        """A study of these data, compared and resampled as the flags say."""
        if self.comparing.rank:
            default = ResamplingOptions()
            changed = [
                name
                for name in _OF_DIFFERENCES
                if getattr(self.resampling, name) != getattr(default, name)
            ]
            refuse_flags("--rank", [*changed, "delong"] if delong else changed)
        return Study(
            data=data,
            models=models,
            metrics=metrics,
            comparisons=replace(self.comparing.comparisons(self.reader), delong=delong),
            resampling=self.resampling.checked(has_no_patients=self.reader.has_no_patients),
            progress=self.progress,
        )


class Job:
    """What surrounds a command's work: it shows notes and warnings, and guards and writes files."""

    def __init__(self, options: SharedOptions, command_line: Sequence[str]) -> None:
        self.options = options
        self.writing = options.writing
        self.flags = set(options.flags)
        self._command_line = shlex.join(["fastcxr", *command_line])
        self._n_notes_shown = 0
        self._warnings: list[str] = []
        self._inputs: list[Path] = []  # files and folders
        self._patterns: list[str] = []  # that find inputs, such as seed*.csv
        self._outputs: list[Path] = []

    @property
    def reader(self) -> "Reader":
        return self.options.reader

    @property
    def _has_reader(self) -> bool:
        return "reader" in vars(self.options)

    def run(self, study: Study) -> None:
        """Run a study, and write all that was asked for."""
        data = study.data
        self.add_models(study.models)
        study.read()
        self.will_write(*data.outputs)
        self.show_notes()
        table = study.run()
        with writing_errors():
            data.save()
        for path in data.outputs:
            self.say(f"Wrote {path}.")
        if self.writing.layout is None:
            self.writing = replace(self.writing, layout=data.layout)
        self.emit(
            table,
            figures=lambda: data.figures(table, study.resampling),
            cases=data.cases,
            title=data.title,
        )

    def add_inputs(self, arguments: Mapping[str, Any]) -> None:
        """Every path among a command's arguments is read, but those of the --save options."""
        for name, value in arguments.items():
            if not name.startswith("save_"):
                items = value if isinstance(value, list) else [value]
                self._inputs += (item for item in items if isinstance(item, Path))

    def add_models(self, models: ModelSet) -> None:
        self._inputs += models.paths
        self._patterns += models.patterns
        self._check_outputs()

    def _check_options(self) -> None:
        writing = self.writing
        self.options.resampling.checked()
        check_choice("format", writing.format, (*FORMATS, None))
        writing.style()  # which checks its options
        self.will_write(writing.output, writing.report, writing.per_row)
        with missing_extras():
            if writing.output and not writing.format:
                check_suffix(writing.output)
            if writing.per_row:
                check_suffix(writing.per_row, PER_ROW_SUFFIXES)
        if writing.format and writing.output and writing.output.suffix.lower() in office.LIBRARIES:
            raise InputError(f"--format would write text into {writing.output}. Leave it out.")
        if writing.report:
            try:
                from fastcxr.plot.report_page import check_report
            except ImportError as error:
                raise InputError(f"--report draws figures. {error}") from None
            check_report(writing.report)

    def will_write(self, *paths: Path | None) -> None:
        """Fail before the work, not after it."""
        for path in filter(None, paths):
            check_writable(path, self._outputs)
            self._outputs.append(path)
        self._check_outputs()

    def _check_outputs(self) -> None:
        """Against the paths in the arguments, and all that the reader has found through them."""
        read = self.reader.hashes if self._has_reader else ()
        for output in self._outputs:
            check_apart(output, dict.fromkeys([*self._inputs, *map(Path, read)]), self._patterns)

    def say(self, message: str) -> None:
        """Tell the user, after whatever the reader has noted so far."""
        self.reader.note(message)
        self.show_notes()

    def show_notes(self) -> None:
        if not self._has_reader:
            return
        for note in [] if self.writing.quiet else self.reader.notes[self._n_notes_shown :]:
            say(self._with_flags(note))
        self._n_notes_shown = len(self.reader.notes)

    def _with_flags(self, message: str) -> Message:
        return Message(message).for_command(self.flags)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Notes are shown even if the command fails, and warnings without Python's trimmings."""

        def keep(message: object, *_: object, **__: object) -> None:
            self._warnings += notes_of(message)

        with warnings.catch_warnings():
            warnings.simplefilter("always", FastcxrWarning)
            warnings.showwarning = keep
            try:
                self._check_options()
                yield
            except InputError as error:
                raise InputError(self._with_flags(message_of(error))) from None
            finally:
                self.show_notes()
                for message in condensed(self._warnings):
                    say(f"Warning: {self._with_flags(message)}")

    def check_reading(self) -> None:
        """Once every file is read: each override was used, and no input will be overwritten."""
        self.reader.check_overrides()
        self._check_outputs()

    def emit(
        self,
        table: Table,
        *,
        figures: Callable[[], Iterable[Figure]] | None = None,
        cases: Callable[[], Iterable["ModelCases"]] = tuple,
        title: str = "Results",
    ) -> None:
        """Write the result. `figures` runs only for --report, and `cases` only for --per-row."""
        writing = self.writing
        self.check_reading()
        self.show_notes()
        inputs = [{"path": path, "sha256": digest} for path, digest in self.reader.hashes.items()]
        table = Table(table.rows, table.settings, map(self._with_flags, table.notes))
        # The record must hold the warnings too, since standard error is not kept.
        warned = map(self._with_flags, self._warnings)
        unrecorded = condensed(text for text in warned if not _is_among(text, table.notes))
        table = table.with_settings(
            command=self._command_line,
            inputs=inputs,
            reading=[*map(self._with_flags, self.reader.notes), *unrecorded],
        )
        style, suffix = writing.style(), FORMATS[writing.format or "table"]
        with writing_errors():
            if writing.output and not writing.format:
                save(table, writing.output, style)
            elif writing.output:
                write_text(writing.output, as_text(table, suffix, style))
            else:
                sys.stdout.write(as_text(table, suffix, style).removesuffix("\n") + "\n")
                sys.stdout.flush()
                if writing.format in (None, "table") and sys.stdout.isatty():
                    self._warnings[:] = unrecorded  # the others stand under the table
            if writing.report:
                from fastcxr.plot.report_figures import table_figures
                from fastcxr.plot.report_page import write_report

                drawn = [*table_figures(table), *(figures() if figures else ())]
                write_report(writing.report, table, drawn, title, style)
            if writing.per_row:
                from fastcxr.study.per_row import write_cases

                write_cases(writing.per_row, cases())
        for path in filter(None, (writing.output, writing.report, writing.per_row)):
            self.say(f"Wrote {path}.")


def _is_among(warning: Message, notes: Iterable[Message]) -> bool:
    """Either may begin with the model or the subgroup that it is about."""
    return any(warning in note or warning.endswith(note) for note in notes)


@contextmanager
def missing_extras() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise InputError(str(error)) from None


@contextmanager
def writing_errors() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        where = error.filename or "The output"
        raise InputError(f"{where} cannot be written: {error.strerror or error}.") from None
