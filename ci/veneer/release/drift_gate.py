"""Drift as a gate of a release."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from veneer.errors import CheckFailed
from veneer.release.build import Built
from veneer.release.project import Project

if TYPE_CHECKING:
    from veneer.drift import Report

log = logging.getLogger(__name__)


def drift_report(overlay: Path, before: Path, after: Path, *, trial: bool) -> "Report":
    """A trial lies outside the overlay's requirement on vLLM by design, so that is no finding."""
    from veneer import drift  # jedi takes a while to import

    report = drift.check(overlay, before, after)
    return replace(report, findings=[f for f in report.findings if not (trial and f.symbol == "dist:vllm")])


def check_drift(project: Project, built: Built) -> None:
    """Stop if the base's own vLLM breaks an overlay that was written for another release."""
    if project.written_for is None:
        return
    from veneer.tools.wheels import vllm_sources  # its libraries take a while to import

    vllm, trial = built.provenance.parameters.vllm, built.provenance.parameters.trial
    log.info("Checking drift from vLLM %s to the base's %s", project.written_for, vllm)
    for sources in dict.fromkeys(image.footing.record.sources() for image in built.images):
        report = drift_report(project.folder, vllm_sources(project.written_for), sources, trial=trial)
        for finding in report.reviews:
            log.warning("%s:%s: %s", finding.file, finding.line, finding.message)
        if report.breaks:
            raise CheckFailed(
                f"The base's vLLM {vllm} breaks the overlay:"
                + "".join(f"\n  - {finding.file}:{finding.line}: {finding.message}" for finding in report.breaks),
                f"See `veneer drift {project.folder} --from {project.written_for} --to {vllm}`.",
            )
