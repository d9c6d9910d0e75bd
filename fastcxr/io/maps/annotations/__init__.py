"""Masks and points that are written as text: run lengths, outlines and JSON."""
