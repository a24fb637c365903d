"""Guards and shims that no target needs. They break nothing, so they are listed apart from the findings."""

import ast
from collections.abc import Iterator

from veneer.drift.change import note
from veneer.drift.findings import Note
from veneer.drift.model import conditions, flow
from veneer.drift.model.scopes import caught
from veneer.drift.model.syntax import string
from veneer.drift.model.world import World
from veneer.drift.rules.attributes import is_probe


def find(targets: list[World]) -> Iterator[Note]:
    overlay = targets[0].overlay
    scope = f"on every target ({', '.join(world.release.label for world in targets)})"
    for declared in overlay.patches:
        if not any(overlay.applies(declared, world.release.version) for world in targets):
            yield note(declared, f"the patch of {declared.patch.target} is left out {scope}")
    for node in (node for source in overlay.sources for node in source.nodes):
        if isinstance(node, ast.If | ast.IfExp) and not _only_refuses(node):
            holds = _agreed(targets, node, node.test)
            if holds is not None:
                yield note(node, f"`{ast.unparse(node.test)}` is {str(holds).lower()} {scope}")
        elif isinstance(node, ast.Try) and caught(node):
            holds = _agreed(targets, node, node)
            if holds is not None:
                yield note(node, f"this attempt {'succeeds' if holds else 'fails'} {scope}")
        elif isinstance(node, ast.Call) and is_probe(node) and len(node.args) == 3 and (name := string(node.args[1])):
            found = {conditions.has_attribute(world, node.args[0], name) for world in targets}
            if found in ({True}, {False}):
                yield note(node, f"the default for {name} is {'unused' if True in found else 'used'} {scope}")


def _only_refuses(branch: ast.If | ast.IfExp) -> bool:
    """A check that stops an unknown release is meant never to fire on a target."""
    return isinstance(branch, ast.If) and isinstance(branch.body[-1], ast.Raise) and not branch.orelse


def _agreed(targets: list[World], node: ast.AST, test: ast.AST) -> bool | None:
    verdicts = {conditions.decide(world, test).holds for world in targets if flow.is_reachable(world, node)}
    return verdicts.pop() if len(verdicts) == 1 and all(flow.is_reachable(world, node) for world in targets) else None
