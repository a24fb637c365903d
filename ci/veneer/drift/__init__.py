"""What a release of vLLM breaks in an overlay, from the sources alone."""

from veneer.drift.analysis import check
from veneer.drift.findings import Finding, Report

__all__ = ["Finding", "Report", "check"]
