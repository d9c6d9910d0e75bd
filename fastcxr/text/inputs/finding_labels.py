"""A labeller's 14 findings, from any table, as 1, 0, -1 and NaN in one order of columns."""

from collections.abc import Mapping
from itertools import combinations, product

import numpy as np

from fastcxr._runtime.arrays import Unpacked, as_floats, unpack
from fastcxr._runtime.errors import InputError, listing
from fastcxr._runtime.ids import id_text, label_names
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Array, ArrayLike, Bools, Floats
from fastcxr.data.findings import name_key, words

# In the order of CheXbert's outputs.
FINDINGS = (
    *("Enlarged Cardiomediastinum", "Cardiomegaly", "Lung Opacity", "Lung Lesion", "Edema"),
    *("Consolidation", "Pneumonia", "Atelectasis", "Pneumothorax", "Pleural Effusion"),
    *("Pleural Other", "Fracture", "Support Devices", "No Finding"),
)

# The last word of a column's name that makes it one of ids.
_ID_WORDS = {
    *("id", "ids", "uid", "index", "idx", "key", "accession", "study", "image", "path", "file"),
    *("filename", "studyid", "imageid", "patient", "subject"),
}

_VALUE_OF_CLASS = np.array([np.nan, 1.0, 0.0, -1.0])


def finding_labels(given: ArrayLike, name: str, labels: ArrayLike, class_codes: bool) -> Unpacked:
    """Values (reports, 14). Columns that are no finding, such as the report's text, are unused."""
    table = _table(given, name)
    if table.values.ndim != 2 or not len(table.values):
        raise InputError(f"{name} has shape {table.values.shape}. Pass (reports, 14).")
    picked = _positions(table.columns or _array_columns(table, name, labels), name)
    cells = table.values[:, picked]
    if cells.dtype.kind in "OU":
        cells = np.vectorize(_number_in_text, [object])(cells)
    mask = None if table.mask is None else table.mask[:, picked]
    values = as_floats(Unpacked(cells, mask, FINDINGS), name)
    if (invalid := invalid_labels(values, class_codes)).any():
        row, column = np.argwhere(invalid)[0]
        raise InputError(
            f"{name} is {values[row, column]:g} in row {row}, label {FINDINGS[column]!r}. "
            + describe_labels(class_codes)
        )
    return Unpacked(
        from_class_codes(values) if class_codes else values, None, FINDINGS, table.index
    )


def invalid_labels(values: Floats, class_codes: bool) -> Bools:
    if class_codes:
        return ~np.isin(values, range(4))
    return ~(np.isin(values, (1, 0, -1)) | np.isnan(values))


def describe_labels(class_codes: bool) -> str:
    name = option("class_codes")
    if class_codes:
        return f"Class codes are 0, 1, 2 and 3. If these are 1, 0, -1 and blank, change {name}."
    return (
        "Labels are 1, 0, -1 (uncertain) and blank. For CheXbert's class codes (0 to 3), name the "
        f"side that has them (reference, generated or both) with {name}."
    )


def from_class_codes(codes: Floats) -> Floats:
    return _VALUE_OF_CLASS[codes.astype(np.intp)]


def _table(given: ArrayLike, name: str) -> Unpacked:
    """Also reads a mapping from finding to column, and a list of mappings, one for each report."""
    given = _records_as_columns(given)
    if not isinstance(given, Mapping):
        return unpack(given, name)
    names = list(map(str, given))
    columns = list(given.values())
    picked = [unpack(columns[position], name) for position in _positions(names, name)]
    if len({column.values.shape for column in picked}) > 1:
        raise InputError(f"The columns of {name} differ in length. Pass a label for each report.")
    cells = np.array([_objects(column) for column in picked])
    return Unpacked(cells.T, None, FINDINGS, picked[0].index)


def _records_as_columns(given: ArrayLike) -> ArrayLike:
    if isinstance(given, list | tuple) and given and all(isinstance(r, Mapping) for r in given):
        keys = dict.fromkeys(key for record in given for key in record)
        return {key: [record.get(key) for record in given] for key in keys}
    return given


def check_same_order(reference: ArrayLike, generated: ArrayLike, row_ids: ArrayLike) -> None:
    """Rows are paired by position, so ids that the tables carry must not be in two orders."""
    sides = [_id_columns(reference, "reference_labels"), _id_columns(generated, "generated_labels")]
    if row_ids is not None and any(sides):
        sides.append([(option("row_ids"), "", _id_texts(row_ids))])
    for one_side, other_side in combinations(sides, 2):
        shared = {key for _, key, _ in one_side} & {key for _, key, _ in other_side}
        for (place, key, ids), (other_place, other_key, others) in product(one_side, other_side):
            # Columns of different names hold the same kind of id only if they hold the same ids.
            if key == other_key or (not shared and sorted(ids) == sorted(others)):
                known, pairs = set(ids), enumerate(zip(ids, others, strict=False))
                for row, (report_id, other) in pairs:
                    if report_id != other and other in known:
                        raise InputError(
                            f"The reports are in different orders: row {row} is {report_id} in "
                            f"{place} and {other} in {other_place}. Sort both by id, so that they "
                            "hold the same reports in the same order.",
                            kind="unpaired",
                        )


def _id_columns(given: ArrayLike, name: str) -> list[tuple[str, str, list[str]]]:
    """Each with its place for a message, its name's key and its ids."""
    given = _records_as_columns(given)
    columns = given if isinstance(given, Mapping) else getattr(given, "columns", ())
    return [
        (f"the column {column!r} of {name}", name_key(column), _id_texts(given[column]))
        for column in columns
        if isinstance(column, str) and not _ID_WORDS.isdisjoint(words(column)[-1:])
    ]


def _id_texts(column: ArrayLike) -> list[str]:
    return list(map(id_text, unpack(column, "ids").values.tolist()))


def _objects(column: Unpacked) -> Array:
    cells = column.values.astype(object)
    return cells if column.mask is None else np.where(column.mask, np.nan, cells)


def _array_columns(table: Unpacked, name: str, labels: ArrayLike) -> tuple[str, ...]:
    if labels is None:
        raise InputError(
            f"{name} has no column names, and CheXbert, CheXpert and MIMIC order the 14 findings "
            f"differently. Pass {option('labels', 'chexbert')} for CheXbert's order, or list the "
            "names."
        )
    names = FINDINGS if isinstance(labels, str) and labels == "chexbert" else label_names(labels)
    if len(names) != table.values.shape[1]:
        raise InputError(
            f"{option('labels')} has {len(names)} names, but {name} has shape "
            f"{table.values.shape}. Pass a row for each report, and a name for each column."
        )
    return names


def _positions(columns: list[str] | tuple[str, ...], name: str) -> list[int]:
    keys = list(map(name_key, columns))
    if absent := [finding for finding in FINDINGS if name_key(finding) not in keys]:
        raise InputError(
            f"{name} has no column for {listing(absent, 14)}. It has {listing(columns, 16)}. "
            "All 14 findings are needed; for other sets of labels, use f1."
        )
    if twice := [finding for finding in FINDINGS if keys.count(name_key(finding)) > 1]:
        raise InputError(f"{name} has several columns for {listing(twice)}. Keep one of each.")
    return [keys.index(name_key(finding)) for finding in FINDINGS]


def _number_in_text(cell: object) -> object:
    """Labellers' output that went through JSON or `csv` holds "1.0" and ""."""
    if isinstance(cell, str):
        try:
            return float(cell.strip() or "nan")
        except ValueError:
            pass
    return cell
