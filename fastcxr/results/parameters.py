"""An old name."""

from fastcxr.stats.options import RESAMPLING as RESAMPLING
