"""What a check found, as data."""

from dataclasses import dataclass, field
from typing import Literal

Severity = Literal["break", "review"]


@dataclass(frozen=True, order=True)
class Finding:
    file: str
    line: int
    symbol: str
    kind: str
    severity: Severity
    message: str
    before: str = ""
    after: str = ""
    moved_to: str = ""
    diff: str = ""
    id: str = ""  # stays the same until upstream changes the symbol again


@dataclass(frozen=True, order=True)
class Note:
    file: str
    line: int
    message: str


@dataclass
class Coverage:
    files: int = 0
    lines: int = 0
    known_attributes: int = 0  # reads and writes on values that upstream defines
    unknown_attributes: int = 0  # those on values whose type could not be inferred
    notes: list[Note] = field(default_factory=list)


@dataclass(frozen=True)
class Report:
    before: str
    after: str
    findings: list[Finding]
    acknowledged: list[Finding]
    dead: list[Note]
    coverage: Coverage

    @property
    def breaks(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "break"]

    @property
    def reviews(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "review"]
