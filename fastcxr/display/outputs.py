"""The displays and files that every result has."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Protocol

from fastcxr._runtime.immutable import Immutable
from fastcxr._runtime.messages import Message
from fastcxr.data.docstrings import with_parameters
from fastcxr.display.cells import Display
from fastcxr.display.formats import latex, markup, office, records, terminal
from fastcxr.display.joining import Row, Settings
from fastcxr.display.layout import lay_out, record_of
from fastcxr.display.methods import methods_paragraph
from fastcxr.display.saving import check_suffix, write_bytes, write_text
from fastcxr.display.style import DEFAULT_LAYOUT, STYLE_PARAMETERS, Layout, Style


class TableContents(Protocol):
    @property
    def rows(self) -> Sequence[Row]: ...
    @property
    def settings(self) -> Settings: ...
    @property
    def notes(self) -> Sequence[Message]: ...


class Outputs(Immutable):
    """Gives a result its displays and file formats, from its `to_table` alone."""

    def to_table(self) -> TableContents:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return self.to_html()

    def _display(self, style: Style) -> Display:
        table = self.to_table()
        return lay_out(table.rows, table.settings, table.notes, style)

    @with_parameters(STYLE_PARAMETERS)
    def to_text(
        self,
        *,
        digits: int | None = None,
        percent: bool = False,
        layout: Layout = DEFAULT_LAYOUT,
        counts: bool = True,
        caption: str | None = None,
        width: int | None = None,
    ) -> str:
        """Plain tables for a terminal, with their notes, as `print` shows them.

        Parameters
        ----------
        width : int, optional
            The characters in a line; by default, the terminal's. A wider table continues below.

        Returns
        -------
        str
            ASCII, apart from your own names.

        Examples
        --------
        >>> import fastcxr as fx
        >>> auc = fx.auroc([0, 1, 0, 1], [0.2, 0.3, 0.6, 0.9], labels=["Edema"])
        >>> print(auc.to_text(digits=2, counts=False, caption="Test set"))
        Test set
        Label  AUROC
        ------------
        Edema   0.75
        """
        style = Style(digits, percent, layout, counts, caption, plain=True)
        return terminal.to_text(self._display(style), width)

    @with_parameters(STYLE_PARAMETERS)
    def to_markdown(
        self,
        *,
        digits: int | None = None,
        percent: bool = False,
        layout: Layout = DEFAULT_LAYOUT,
        counts: bool = True,
        caption: str | None = None,
    ) -> str:
        """Tables in GitHub's and Pandoc's pipe syntax.

        Returns
        -------
        str
            Each table under its title, and then the notes as a list.

        Examples
        --------
        >>> import fastcxr as fx
        >>> truth = [0, 1, 0, 1]
        >>> old, new = (fx.auroc(truth, s, labels=["Edema"]) for s in ([1, 2, 3, 4], [1, 3, 2, 4]))
        >>> table = fx.Table.concat({"old": old, "new": new})
        >>> print(table.to_markdown(layout="models", counts=False))
        **AUROC**
        <BLANKLINE>
        | Model |     Edema |
        | :---- | --------: |
        | old   |     0.750 |
        | new   | **1.000** |
        <BLANKLINE>
        - Bold marks the best value in a column.
        """
        return markup.to_markdown(self._display(Style(digits, percent, layout, counts, caption)))

    @with_parameters(STYLE_PARAMETERS)
    def to_latex(
        self,
        *,
        digits: int | None = None,
        percent: bool = False,
        layout: Layout = DEFAULT_LAYOUT,
        counts: bool = True,
        caption: str | None = None,
        label: str | None = None,
    ) -> str:
        r"""Tables for a document that loads the packages booktabs and longtable.

        Returns
        -------
        str
            Fitted to a text width of 16 cm. Names and the caption are escaped.

        Examples
        --------
        >>> import fastcxr as fx
        >>> auc = fx.auroc([0, 1, 0, 1], [0.2, 0.3, 0.6, 0.9])
        >>> print(auc.to_latex(caption="Test set", label="tab:auc").splitlines()[3])
        \caption{Test set}\label{tab:auc}
        """
        style = Style(digits, percent, layout, counts, caption, label)
        return latex.to_latex(self._display(style), label)

    @with_parameters(STYLE_PARAMETERS)
    def to_html(
        self,
        *,
        digits: int | None = None,
        percent: bool = False,
        layout: Layout = DEFAULT_LAYOUT,
        counts: bool = True,
        caption: str | None = None,
    ) -> str:
        """Tables in HTML, as notebooks show them.

        Returns
        -------
        str
            A fragment with its own style. `save` makes a whole page of it.

        Examples
        --------
        >>> import fastcxr as fx
        >>> "<caption>AUROC (%)</caption>" in fx.auroc([0, 1], [0.2, 0.9]).to_html(percent=True)
        True
        """
        return markup.to_html(self._display(Style(digits, percent, layout, counts, caption)))

    def to_csv(self) -> str:
        """The rows as CSV, unrounded.

        Returns
        -------
        str
            A line for each row. Text that a spreadsheet would run starts with an apostrophe.
            If there are notes, the first row holds them, in a last column `notes`.

        Examples
        --------
        >>> import fastcxr as fx
        >>> print(fx.Table([{"metric": "auroc", "label": "Edema", "value": 0.75}]).to_csv(), end="")
        model,metric,label,value,low,high
        ,auroc,Edema,0.75,,
        """
        table = self.to_table()
        record = record_of(table.rows, table.settings, table.notes)
        return records.to_csv(table.rows, record.notes_and_command)

    def to_json(self) -> str:
        """The rows, settings and notes as strict JSON, which `Table.load` reads back.

        Returns
        -------
        str
            An undefined value is null. So is an infinite one, which is listed under `infinite`.

        Examples
        --------
        >>> import json
        >>> import fastcxr as fx
        >>> json.loads(fx.auroc([0, 1, 0, 1], [1, 2, 3, 4]).to_json())["rows"][-1]["value"]
        0.75
        """
        table = self.to_table()
        return records.to_json(table.rows, table.settings, table.notes)

    def to_pandas(self) -> Any:
        """The rows as a pandas data frame. This needs pandas.

        Returns
        -------
        pandas.DataFrame
            Counts are nullable integers, and an undefined value is NaN.

        Examples
        --------
        >>> import fastcxr as fx
        >>> frame = fx.auroc([0, 1, 0, 1], [1, 2, 3, 4]).to_pandas()  # doctest: +SKIP
        """
        return records.to_pandas(self.to_table().rows)

    def to_polars(self) -> Any:
        """The rows as a Polars data frame.

        Returns
        -------
        polars.DataFrame
            An undefined value is null.

        Examples
        --------
        >>> import fastcxr as fx
        >>> fx.auroc([0, 1, 0, 1], [1, 2, 3, 4]).to_polars()["value"][-1]
        0.75
        """
        return records.to_polars(self.to_table().rows)

    def methods(self) -> str:
        """How the numbers were made, worded for a paper's methods section.

        Returns
        -------
        str
            Sentences made from the settings and notes, which know nothing of what you did before
            the call.

        Examples
        --------
        >>> import fastcxr as fx
        >>> fx.auroc([0, 1, 0, 1], [1, 2, 3, 4]).methods()  # doctest: +ELLIPSIS
        'We computed AUROC with fastcxr ...'
        """
        table = self.to_table()
        return methods_paragraph(table.rows, table.settings, table.notes)

    @with_parameters(STYLE_PARAMETERS)
    def save(
        self,
        path: str | os.PathLike[str],
        *,
        digits: int | None = None,
        percent: bool = False,
        layout: Layout = DEFAULT_LAYOUT,
        counts: bool = True,
        caption: str | None = None,
        label: str | None = None,
    ) -> None:
        """Write a file, whole or not at all. CSV and JSON hold unrounded rows, in no layout.

        Parameters
        ----------
        path : str or path
            Ends in .csv, .json, .md, .tex, .html, .txt, .xlsx or .docx. The last two need
            ``pip install 'fastcxr[office]'``. A workbook has the tables and the unrounded rows.

        Returns
        -------
        None

        Examples
        --------
        >>> import pathlib, tempfile
        >>> import fastcxr as fx
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "auroc.md")
        ...     fx.auroc([0, 1, 0, 1], [1, 2, 3, 4]).save(path, percent=True)
        ...     path.read_text().splitlines()[0]
        '**AUROC (%)**'
        """
        save(self, path, Style(digits, percent, layout, counts, caption, label))


def as_text(result: Outputs, suffix: str, style: Style) -> str:
    """The result in the format of a text file with this suffix."""
    if suffix in (".csv", ".json"):
        return result.to_csv() if suffix == ".csv" else result.to_json()
    display = result._display(replace(style, plain=suffix == ".txt"))
    if suffix == ".html":
        return markup.page(style.caption or "Results", markup.to_html(display))
    if suffix == ".tex":
        return latex.to_latex(display, style.label)
    return markup.to_markdown(display) if suffix == ".md" else terminal.to_text(display, None)


def save(result: Outputs, path: str | os.PathLike[str], style: Style) -> None:
    suffix = check_suffix(path)
    if suffix == ".xlsx":
        columns = records.columns_of_rows(result.to_table().rows)
        write_bytes(path, office.to_xlsx(columns, result._display(style)))
    elif suffix == ".docx":
        write_bytes(path, office.to_docx(result._display(style)))
    elif suffix == ".txt":  # unlike a terminal, a file does not show the command above it
        display = result._display(replace(style, plain=True))
        write_text(path, terminal.to_text(display._replace(notes=display.notes_and_command), None))
    else:
        write_text(path, as_text(result, suffix, style))
