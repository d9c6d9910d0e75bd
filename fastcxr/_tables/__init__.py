"""Rows of results, and the formats they are written in. Knows no metric."""

from fastcxr._tables.table import Table, Tabular

__all__ = ["Table", "Tabular"]
