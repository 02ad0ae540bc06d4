"""Directories that tests read from."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FIXTURES = ROOT / "tests" / "fixtures"
"""Files that a released version wrote, by format version, and files from other writers."""
