"""An old name."""

from fastcxr.results.splits import leaking_patients as leaking_patients
