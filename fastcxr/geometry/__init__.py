"""Boxes, shared by localization and detection."""

from fastcxr.geometry.boxes import Boxes

__all__ = ["Boxes"]
