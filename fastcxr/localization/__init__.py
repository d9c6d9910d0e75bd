"""Localization: how well maps, masks or boxes cover the true regions."""

from fastcxr.localization.box_pairs import box_overlap
from fastcxr.localization.cams import cam_overlap
from fastcxr.localization.mask_pairs import mask_overlap
from fastcxr.localization.masks import Masks
from fastcxr.localization.overlap import Overlap

__all__ = ["Masks", "Overlap", "box_overlap", "cam_overlap", "mask_overlap"]
