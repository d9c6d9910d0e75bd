"""Faults in the files that `split` reads."""

from tests.io.faults.examples import S, table
from tests.io.remedies import Fault

PEOPLE = "".join(f"q{row // 2} k{row}.png normal{' b' * (row > 8)}\n" for row in range(12))
PARTS = table("id,patient,split,fold", "1 2 3 4", "all " * 4, "1 1 2 2")
SPLITS = [
    Fault(
        "two_columns",
        "split p.csv",
        {"p.csv": table("id,patient,subject", "1 2 3 4 5 6", "1 1 2 2 3 3", ids="abcdef")},
        [("--column patient=patient", 6), ("--column patient=subject", 3)],
    ),
    Fault(
        "not_a_label",
        "split p.csv",
        {"p.csv": table("id,patient,Edema", "1 2 3 4", S)},
        [("--truth-threshold 0.5", 4)],
    ),
    Fault(
        "two_columns",
        "split l.txt",
        {"l.txt": PEOPLE},
        [("--column 'patient=column 1'", 6), ("--column patient=none", 12)],
    ),
    Fault(
        "shifted_cells",
        "split l.txt --column 'patient=column 1'",
        {"l.txt": "q 9 z.png normal\n" + PEOPLE},
        [({"l.txt": '"q 9" z.png normal\n' + PEOPLE}, 7)],
    ),
    Fault(
        "no_column",
        "split p.csv --check",
        {"p.csv": ",who,split\n0,1,train\n1,3,test\n"},
        [("--column patient=<who>", 2)],
    ),
    Fault("parts", "split p.csv --check", {"p.csv": PARTS}, [("--column split=<fold>", 4)]),
    Fault(
        "one_part",
        "split p.csv a.txt",
        {"p.csv": PARTS, "a.txt": "a\nb\n"},
        [({"a.txt": "id,patient\nz,9\n"}, 5)],
    ),
]
