"""Metrics of generated reports: the F1 of their findings, and METEOR."""

from fastcxr.text.findings import report_f1
from fastcxr.text.meteor_score import meteor

__all__ = ["meteor", "report_f1"]
