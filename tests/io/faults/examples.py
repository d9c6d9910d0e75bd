"""Small made-up tables that the faults are built from.

The scores .2, .3, .6, .9 give the labels 0, 1, 0, 1 an AUROC of .75, and 0, 0, 1, 1 one of 1.
"""

import numpy as np

from tests.io.remedies import Fault
from tests.io.test_tables import saved


def table(header, *columns, ids="abcd"):
    rows = zip(
        ids, *(cells.split() if isinstance(cells, str) else cells for cells in columns), strict=True
    )
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n"


Y, OTHER, S = "0 1 0 1", "0 0 1 1", ".2 .3 .6 .9"
TRUTH, MODEL = table("id,Edema", Y), table("id,Edema", S)
TWO = table("id,Edema,Mass", Y, OTHER)
CELLS = {
    f"A{at}": row
    for at, row in enumerate([["id", "Edema"], *zip("abcd", [0, 1, 0, 1], strict=True)], 1)
}
STUDIES = table("study_id,Edema", Y, ids="1234")
LINKS = table("dicom_id,study_id,view", "1 2 3 4 4", "PA PA PA PA LL", ids="abcde")
PER_IMAGE = table("dicom_id,Edema", S + " .1", ids="abcde")


def labels(kind, truth, model, *remedies, flags="", **others):
    files = {"t.csv": truth, "m.csv": model} | {
        f"{name}.csv": text for name, text in others.items()
    }
    return Fault(kind, f"classify t.csv m.csv {flags}", files, list(remedies))


def edited(kind, model):
    """A file of scores that only its owner can mend."""
    return labels(kind, TRUTH, model, ({"m.csv": MODEL}, 0.75))


def array(values):
    return saved(lambda stream: np.save(stream, np.array(values)))
