"""One run of a command: its reader, its resampling and its output."""

import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fastcxr._runtime.errors import (
    FastcxrWarning,
    InputError,
    check_choice,
    collected_warnings,
    message_of,
    notes_of,
)
from fastcxr._runtime.messages import Message
from fastcxr._runtime.types import ArrayLike
from fastcxr.cli.comparing import Comparing, StudyColumns
from fastcxr.cli.messages import progress, say
from fastcxr.cli.options import FORMATS, ReadingOptions, Resampling, Writing
from fastcxr.cli.outputs import check_apart, check_writable
from fastcxr.data.notes import condensed
from fastcxr.display import office
from fastcxr.display.files import PER_ROW_SUFFIXES, check_suffix, write_text
from fastcxr.display.outputs import as_text, save
from fastcxr.results.curve import Curve
from fastcxr.results.score import Score
from fastcxr.results.table import Table
from fastcxr.study.cases import ModelCases, of_models
from fastcxr.study.lineup import Lineup
from fastcxr.study.tasks import Plan, Task, joined_table

if TYPE_CHECKING:
    from fastcxr.io.reader import Reader


class Job:
    """What the shared options asked for. A command reads, scores, evaluates and emits."""

    def __init__(
        self,
        comparing: Comparing,
        resampling: Resampling,
        writing: Writing,
        reading: ReadingOptions,
        flags: Iterable[str] = (),
    ) -> None:
        self.flags = {f"--{name.replace('_', '-')}" for name in flags}
        self.comparing, self.lineup = comparing, Lineup()
        self.resampling, self.writing, self._reading = resampling, writing, reading
        self.seed, self.n_threads = resampling.seed, resampling.n_threads
        self._said = 0
        self._warnings: list[str] = []
        self.inputs: list[Path] = []  # files and folders
        self.patterns: list[str] = []  # that find inputs, such as seed*.csv
        self._outputs: list[Path] = []
        self._scores: Mapping[str, Sequence[Score]] = {}
        self._patients: ArrayLike = None
        self._table: Table | None = None

    def _check_options(self) -> None:
        writing = self.writing
        check_choice("resample_by", self.resampling.resample_by, ("patient", "image", None))
        Plan(**self._interval_options())  # which checks them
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

    def _interval_options(self) -> dict[str, Any]:
        options = asdict(self.resampling)
        del options["resample_by"]
        return {"rng": options.pop("seed"), **options}

    def will_write(self, *paths: Path | None) -> None:
        """Fail before the work, not after it."""
        for path in filter(None, paths):
            check_writable(path, self._outputs)
            self._outputs.append(path)
        self._check_outputs()

    def _check_outputs(self) -> None:
        """Against the paths in the arguments, and all that the reader has found through them."""
        read = self.reader.hashes if "reader" in self.__dict__ else ()
        for output in self._outputs:
            check_apart(output, dict.fromkeys([*self.inputs, *map(Path, read)]), self.patterns)

    @cached_property
    def reader(self) -> "Reader":
        reader = self._reading.reader()
        reader.needs_patients = self.resampling.resample_by != "image"
        if not self.writing.quiet:
            reader.announce = say
        return reader

    def say(self, message: str) -> None:
        """Tell the user, after whatever the reader has noted so far."""
        self.reader.note(message)
        self._flush()

    def _flush(self) -> None:
        if "reader" not in self.__dict__:
            return
        for note in [] if self.writing.quiet else self.reader.notes[self._said :]:
            say(self._with_flags(note))
        self._said = len(self.reader.notes)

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
                self._flush()
                for message in condensed(self._warnings):
                    say(f"Warning: {self._with_flags(message)}")

    def check_reading(self) -> None:
        """Once every file is read: each override was used, and no input will be overwritten."""
        self.reader.check_overrides()
        self._check_outputs()

    def predictions(
        self, given: list[Path] | None, readers: list[str] | None = None, *, needed: bool = False
    ) -> list[Path]:
        """The files of predictions: the arguments, then those of --model and --readers."""
        paths, self.lineup = self.comparing.lineup(given, readers)
        of_models = (text.partition("=")[2].strip() for text in self.comparing.model or ())
        self.patterns += [
            text for text in (*of_models, *(readers or ())) if Path(text) not in paths
        ]
        self.inputs += paths
        self._check_outputs()
        if needed and not paths:
            raise InputError("There are no predictions. Pass a file after the truth, or --model.")
        return paths

    def evaluate(
        self,
        scores: Mapping[str, Sequence[Score]],
        *,
        patients: ArrayLike = None,
        columns: StudyColumns | None = None,
        delong: bool = False,
    ) -> Table:
        """The table of each file's scores, as the options ask for it.

        Every file lists the same metrics in the same order. `patients` and `columns` are aligned
        with the rows or map image ids.
        """
        self._scores = scores
        columns = columns or StudyColumns({}, {})
        models = self.lineup.models(scores, columns.folds)
        with self._resampling(patients, delong) as options:
            table = self.comparing.table(models, columns, options)
        return self._by_patient(table, options)

    def run_tasks(self, tasks: Iterable[Task], patients: ArrayLike) -> Table:
        """A table of results that are not every model's every metric."""
        with self._resampling(patients, False) as options, collected_warnings() as warned:
            tables = Plan(**options).tables(list(tasks))
        return self._by_patient(joined_table(tables, warned), options)

    @staticmethod
    def _by_patient(table: Table, options: Mapping[str, Any]) -> Table:
        grouped = options["groups"] is not None and (options["n_resamples"] or options["delong"])
        return table.with_settings(group_name="patient") if grouped else table

    @contextmanager
    def _resampling(self, patients: ArrayLike, delong: bool) -> Iterator[dict[str, Any]]:
        groups = self.groups_of(patients, delong)
        with self.resampling_keywords() as options:
            yield options | {"groups": groups, "delong": delong}

    def groups_of(self, patients: ArrayLike, delong: bool) -> ArrayLike:
        """Say what is resampled, and give its `groups`."""
        self._patients = patients
        self.check_reading()
        if self.reader.has_no_patients:
            patients = None
        if self.resampling.resample_by == "patient" and patients is None:
            raise InputError("The truth names no patients. Pass --column patient=NAME.")
        if self.resampling.resample_by == "image":
            patients = None
        elif (self.resampling.n_resamples or delong) and not self.reader.has_no_patients:
            self.say(
                f"{'The variance is clustered' if delong else 'Resampling'} by patient."
                if patients is not None
                else "No patient ids were found, so images count as independent. If patients "
                "have several, the intervals are too narrow: pass --column patient=NAME."
            )
        self._flush()
        return patients

    @contextmanager
    def resampling_keywords(self) -> Iterator[dict[str, Any]]:
        """The keywords of `evaluate` that the flags set, with a progress bar."""
        with progress("Resampling") as report:
            yield self._interval_options() | {"progress": None if self.writing.quiet else report}

    def curve_figures(
        self, curves: Mapping[str, Curve], patients: ArrayLike, **options: Any
    ) -> Iterator[tuple[str, Any]]:
        """One kind of curve of each model, with bands from the resamples of the table."""
        from fastcxr.plot.pages import curve_figures, shown_models

        banded = {name: self._banded(own, patients) for name, own in shown_models(curves).items()}
        return curve_figures({**curves, **banded}, self._table, **options)

    def _banded(self, curve: Curve, patients: ArrayLike) -> Curve:
        options = self.resampling
        if not options.n_resamples:
            return curve
        by_image = options.resample_by == "image" or self.reader.has_no_patients
        return curve.bootstrap(
            groups=None if by_image else patients,
            n_resamples=options.n_resamples,
            rng=options.seed,
            confidence_level=options.confidence_level,
            method="auto" if options.method in (None, "auto") else "percentile",
            n_threads=options.n_threads,
        )

    def emit(
        self,
        table: Table,
        *,
        figures: Callable[[], Iterable[tuple[str, Any]]] | None = None,
        cases: Iterable[ModelCases] | None = None,
        title: str = "Results",
    ) -> None:
        """Write the result. `figures` gives (caption, figure) pairs, and runs only for --report.

        `cases` is read only for --per-row. By default they come from the scores of `evaluate`.
        """
        writing, self._table = self.writing, table
        self.check_reading()
        self._flush()
        inputs = [{"path": path, "sha256": digest} for path, digest in self.reader.hashes.items()]
        table = Table(table.rows, table.settings, map(self._with_flags, table.notes))
        warned = [self._with_flags(own) for own in condensed(self._warnings)]
        # The record must hold the warnings too, since standard error is not kept.
        apart = [own for own in warned if not any(own in note for note in table.notes)]
        table = table.with_settings(
            inputs=inputs, reading=[*map(self._with_flags, self.reader.notes), *apart]
        )
        as_csv = writing.output is not None and writing.output.suffix.lower() == ".csv"
        if (writing.format == "csv" or (as_csv and not writing.format)) and not writing.quiet:
            for note in table.notes:  # which CSV has no place for
                if not any(own in note or note in own for own in warned):
                    say(note)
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
                    self._warnings[:] = apart
            if writing.report:
                from fastcxr.plot.pages import table_figures
                from fastcxr.plot.report_page import write_report

                drawn = [*table_figures(table), *(figures() if figures else ())]
                write_report(writing.report, table, drawn, title, style)
            if writing.per_row:
                from fastcxr.io.per_row import write_cases

                write_cases(writing.per_row, cases or of_models(self._scores), self._patients)
        for path in filter(None, (writing.output, writing.report, writing.per_row)):
            self.say(f"Wrote {path}.")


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
