"""Scores `veneer drift` on labelled cases: python benchmarks/drift_cases.py [cases.json ...]"""

import ast
import json
import sys
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

from veneer.drift.analysis import compare
from veneer.drift.findings import Finding
from veneer.drift.model.release import Release
from veneer.tools.wheels import vllm_sources

CASES = Path(__file__).parents[1] / "tests/veneer/drift/cases"

Case = dict[str, Any]


def results(listing: Path) -> Iterator[tuple[Case, list[Finding]]]:
    """Each scored case with its findings. The checker is given the file and the two releases, and nothing else."""

    def pair(case: Case) -> tuple[str, str]:
        return case["from"], case["to"]

    cases = [case for case in json.loads(listing.read_bytes()) if case["static"]]
    for versions, group in groupby(sorted(cases, key=pair), pair):
        before, after = (Release(vllm_sources(version)) for version in versions)
        for case in group:
            yield case, compare(listing.parent / case["file"], before, after).findings


def is_right(case: Case, findings: list[Finding], folder: Path) -> bool:
    """A clean case has no finding. Any other has one of its severity that names its symbol or points at its line."""
    if case["expect"] == "clean":
        return not findings
    lines = _statement_at(folder / case["file"], case["line"])
    return any(f.severity == case["expect"] and (f.symbol == case["symbol"] or f.line in lines) for f in findings)


def _statement_at(file: Path, line: int) -> range:
    statements = ast.walk(ast.parse(file.read_bytes())) if file.suffix == ".py" else ()
    spans = [range(s.lineno, (s.end_lineno or 0) + 1) for s in statements if isinstance(s, ast.stmt)]
    return min((span for span in spans if line in span), key=len, default=range(line, line + 1))


def main() -> None:
    for listing in [Path(name) for name in sys.argv[1:]] or sorted(CASES.glob("*.json")):
        right: Counter[str] = Counter()
        total: Counter[str] = Counter()
        for case, findings in results(listing):
            total[case["expect"]] += 1
            if is_right(case, findings, listing.parent):
                right[case["expect"]] += 1
            else:
                print(f"wrong: {case['id']} is {case['expect']}; found {[(f.line, f.message) for f in findings]}")
        print(
            f"{listing.name}: {right['break']} of {total['break']} breaks, {right['review']} of {total['review']}"
            f" reviews, {total['clean'] - right['clean']} false alarms in {total['clean']} clean cases"
        )


if __name__ == "__main__":
    main()
