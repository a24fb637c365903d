"""Drift and fit of the overlay as a bump would leave it, run on a copy."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from veneer import drift
from veneer.drift.findings import Finding, Note
from veneer.errors import CheckFailed
from veneer.follow.upstream import Upstream
from veneer.image.fit import check_fit
from veneer.release.config import Config, Target
from veneer.release.drift_gate import drift_report
from veneer.release.project import load_project, project_files

log = logging.getLogger(__name__)

_Placed = TypeVar("_Placed", Finding, Note)


def copy_overlay(folder: Path, changed: Mapping[Path, bytes], copy: Path) -> None:
    for name in project_files(folder):
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        (copy / name).write_bytes(changed.get(folder / name) or (folder / name).read_bytes())


def drift_of(copy: Path, folder: Path, old: Upstream, new: Upstream, *, trial: bool) -> drift.Report:
    log.info("Checking drift from vLLM %s to %s", old.release, new.release)
    report = drift_report(copy, old.sources(), new.sources(), trial=trial)

    def at_home(items: Sequence[_Placed]) -> list[_Placed]:
        return [replace(item, file=home(Path(item.file).resolve()) or item.file) for item in items]

    def home(file: Path) -> str | None:
        inside = file.is_relative_to(copy.resolve())
        return os.path.relpath(folder / file.relative_to(copy.resolve())) if inside else None

    coverage = replace(report.coverage, notes=at_home(report.coverage.notes))
    return replace(report, findings=at_home(report.findings), dead=at_home(report.dead), coverage=coverage)


def further_breaks(report: drift.Report, known: drift.Report) -> list[drift.Report]:
    """The report with only the breaks that `known` lacks, if there are any."""
    places = {(finding.file, finding.line, finding.symbol) for finding in known.breaks}
    breaks = [finding for finding in report.breaks if (finding.file, finding.line, finding.symbol) not in places]
    return [replace(report, findings=breaks, dead=[], coverage=replace(report.coverage, notes=[]))] if breaks else []


def misfits(copy: Path, targets: Sequence[tuple[Target, Upstream]]) -> list[str]:
    """Why `veneer release` would refuse these bases."""
    images = [(target, upstream.image) for target, upstream in targets if upstream.image]
    if not images:
        return []
    overlay, problems = load_project(Config(), copy).overlay, []
    for target, image in images:
        try:
            check_fit(overlay, image.record.facts, image.record.tree, str(image.base), allow_trial=target.is_untagged)
        except CheckFailed as refusal:
            problems.append(refusal.message)
    return problems
