"""Writes the file of `--per-row`: a line for each model, case and label."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from fastcxr._runtime.types import Array
from fastcxr.display.formats import escape, office
from fastcxr.display.saving import PER_ROW_SUFFIXES, check_suffix, whole_file, write_bytes
from fastcxr.study.cases import Cases, Coded, ModelCases


def write_cases(path: str | os.PathLike[str], models: Iterable[ModelCases]) -> None:
    """A CSV is written model by model, so that the text of only one is in memory."""
    models = list(models)
    every = [part for _, cases in models for part in cases]
    names = [*dict.fromkeys(name for whose, _ in models for name in whose), "id"]
    if any(part.rows.known_patients is not None for part in every):
        names.append("patient")
    if any(part.label for part in every):
        names.append("label")
    names += dict.fromkeys(name for part in every for name in part.columns)
    frames = (_with_all(names, _joined(whose, cases)) for whose, cases in models)
    if check_suffix(path, PER_ROW_SUFFIXES) == ".xlsx":
        frame = pl.concat(_within_a_sheet(frames), how="vertical_relaxed")
        # As text first, or a float32 of 0.3 would become 0.30000001192.
        frame = frame.with_columns(pl.col(pl.Float32).cast(pl.String).cast(pl.Float64))
        write_bytes(path, office.to_xlsx(frame.to_dict(as_series=False)))
        return
    with whole_file(path) as stream:
        for number, frame in enumerate(frames):
            stream.write(_as_text(frame).write_csv(include_header=number == 0).encode())


def _with_all(names: Sequence[str], frame: pl.DataFrame) -> pl.DataFrame:
    """A model may lack columns, as one without a threshold has no decisions."""
    lacking = (pl.lit(None).alias(name) for name in names if name not in frame.columns)
    return frame.with_columns(lacking)[list(names)]


def _within_a_sheet(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    n_rows = 0
    for frame in frames:
        office.check_sheet_size(n_rows := n_rows + frame.height, frame.width)
        yield frame


def _as_text(frame: pl.DataFrame) -> pl.DataFrame:
    """No spreadsheet will run a name."""
    for name in frame.select(pl.col(pl.String)).columns:
        texts = frame[name].drop_nulls().unique()
        if unsafe := {text: safe for text in texts if (safe := escape.spreadsheet(text)) != text}:
            frame = frame.with_columns(pl.col(name).replace(unsafe))
    return frame.rename(escape.spreadsheet)


def _joined(whose: Mapping[str, str], cases: Sequence[Cases]) -> pl.DataFrame:
    """Where several scores have a column of one name, it is the first one's."""
    frames = [_frame(part) for part in cases]
    has_patients = bool(frames) and all("patient" in frame.columns for frame in frames)
    key = ["id", "patient", "label"] if has_patients else ["id", "label"]
    joined = frames[0] if frames else pl.DataFrame(schema=dict.fromkeys(key, pl.String))
    for frame in frames[1:]:
        if new := [name for name in frame.columns if name not in joined.columns]:
            joined = joined.join(
                frame.select(*key, *new),
                on=key,
                how="full",
                coalesce=True,
                nulls_equal=True,
                maintain_order="left_right",
            )
    return joined.with_columns(pl.lit(text).alias(name) for name, text in whose.items())


def _frame(cases: Cases) -> pl.DataFrame:
    columns: dict[str, Array | Coded] = {"id": Coded(cases.row, _texts(cases.rows.names))}
    if (patients := cases.rows.known_patients) is not None:
        columns["patient"] = Coded(cases.row, _texts(patients))
    columns["label"] = cases.label or Coded(np.zeros(len(cases.row), int), [])
    return pl.DataFrame(
        {name: _series(values) for name, values in {**columns, **cases.columns}.items()}
    )


def _texts(ids: Array) -> list[str]:
    return list(map(str, ids.tolist()))


def _series(values: Array | Coded) -> pl.Series:
    if isinstance(values, Coded):
        names = pl.Series([*values.names, None], dtype=None if values.names else pl.String)
        return names.gather(np.minimum(values.codes.astype(np.int64), len(values.names)))
    if values.dtype.kind in "OU":
        return pl.Series([text or None for text in _texts(values)], dtype=pl.String)
    return pl.Series(values, nan_to_null=True)
