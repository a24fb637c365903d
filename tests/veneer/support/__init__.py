"""Helpers for the tests. They make images with tarfile and crane, and never with the code under test."""

from pathlib import Path

ROOT = Path(__file__).parents[3]
