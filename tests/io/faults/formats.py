"""Faults in a file's format."""

import gzip
import pickle

from tests.io.faults.examples import CELLS, MODEL, TRUTH, S, Y, array, edited, labels, table
from tests.io.remedies import Fault
from tests.io.test_tables import workbook, zipped

FORMATS = [
    Fault("no_file", "classify t.csv m.csv", {"t.csv": TRUTH}, [({"m.csv": MODEL}, 0.75)]),
    edited("empty_file", "id,Edema\n"),
    edited("archive", zipped(a=MODEL, b=MODEL)),
    edited("damaged_file", gzip.compress(MODEL.encode())[:-9]),
    edited("not_text", b"%PDF-1.7\n"),
    edited("pickle", pickle.dumps([0.2])),
    edited("not_text", MODEL.replace("a,", "a\0,") + " " * 5000),
    edited("bad_json", '{"a": .2}'),
    edited("array_shape", array([[[0.2]]])),
    edited("array_type", array([1j])),
    edited("limit", "[" * 100),
    edited("shifted_cells", table("id,Edema,Mass", S, S).replace("b,.3,", "b,")),
    edited("open_quote", MODEL.replace("a,", 'a,"')),
    edited("repeated_column", table("id,Edema,Edema", S, Y)),
    edited("cell", MODEL.replace(".3", "high")),
    edited("blank", MODEL.replace("a,", "NULL,")),
    edited("blank_score", MODEL.replace(".3", "#N/A")),
    labels(
        "long_row",
        TRUTH,
        MODEL.replace(".3", "0,3"),
        ({"m.csv": table("id,Edema", '"0,2" "0,3" "0,6" "0,9"')}, 0.75),
    ),
    labels(
        "encoding",
        TRUTH,
        table("id,Edema,肺", S, "肺水肿 " * 4).encode("gb18030"),
        ("--encoding gb18030", 0.75),
        flags="--encoding utf-8",
    ),
    labels("not_text", TRUTH, MODEL.encode("utf-16-le"), ({"m.csv": MODEL.encode("utf-16")}, 0.75)),
    Fault(
        "not_text",
        "classify t.csv",
        {"t.csv": table("id,Edema,Edema_pred", Y, S).encode("utf-16-le")},
        [("--encoding utf-16-le", 0.75)],
    ),
    labels("header_row", TRUTH, MODEL, ("--header-row <1>", 0.75), flags="--header-row 9"),
    labels(
        "decimal_mark",
        TRUTH,
        "id;Edema\na;2\nb;3\nc;6\nd;1,009\n",
        ("--decimal ,", 0.25),
        ("--decimal .", 0.75),
    ),
    labels(
        "sheet",
        workbook(Val=CELLS | {"A2": ["a", 1]}, Test=CELLS),
        MODEL,
        ("--sheet Test", 0.75),
        ("--sheet Val", 1 / 3),
    ),
    labels(
        "stray_cell",
        workbook(Data=CELLS | {"CA1048576": ["x"]}),
        MODEL,
        ({"t.csv": workbook(Data=CELLS)}, 0.75),
    ),
    labels("option", TRUTH, MODEL, ("--delimiter <,>", 0.75), flags="--delimiter ab"),
    labels(
        "unused_override",
        TRUTH,
        MODEL,
        ({"t.csv": table("id,MRN,Edema", "1 2 3 4", Y)}, 0.75),
        flags="--column patient=MRN",
    ),
    labels("names_file", TRUTH, MODEL, ({"n.csv": "Edema\n"}, 0.75), flags="--labels n.csv", n=""),
]
