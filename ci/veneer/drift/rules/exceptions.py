"""Handlers that no longer catch what the upstream function in their `try` raises."""

import ast
import builtins
from collections.abc import Iterator

from veneer.drift.change import Change
from veneer.drift.findings import Finding
from veneer.drift.model import inference, members
from veneer.drift.model.syntax import name_of, own_nodes, qualified
from veneer.drift.model.values import Class
from veneer.drift.model.world import World
from veneer.drift.rules.results import upstream_callee


def check(change: Change) -> Iterator[Finding]:
    for attempt in change.nodes(ast.Try):
        kinds = [handler.type or ast.Name("BaseException") for handler in attempt.handlers]
        handled = {name_of(part) for kind in kinds for part in getattr(kind, "elts", [kind])}
        for call in (node for step in attempt.body for node in own_nodes(step) if isinstance(node, ast.Call)):
            old, new = upstream_callee(change.before, call), upstream_callee(change.after, call)
            if old is None or new is None:
                continue
            was, now = _raised(change.before, old), _raised(change.after, new)
            caught = sorted(name for name, family in was.items() if family & handled)
            escaping = sorted(name for name in now if name in caught or name not in was)
            if caught and escaping and not any(family & handled for family in now.values()) and change.runs(call):
                message = f"{new.name} raises {escaping[0]} in {change.release}, which no handler here catches."
                yield change.finding(
                    call, qualified(old), "exception-changed", message, before=caught[0], after=escaping[0]
                )


def _raised(world: World, function: ast.AST) -> dict[str, set[str]]:
    """The exceptions that a function itself raises, each with the names of all the classes that it belongs to."""
    found = {}
    for error in (node.exc for node in own_nodes(function) if isinstance(node, ast.Raise) and node.exc):
        family = {name_of(error)}
        for value in inference.infer(world, error.func if isinstance(error, ast.Call) else error):
            if isinstance(value, Class):
                family |= {cls.name for cls in members.lineage(world, value.node)}
                family |= members.all_foreign_bases(world, value.node)
        if known := [cls for name in family for cls in getattr(getattr(builtins, name, None), "__mro__", ())]:
            found[name_of(error)] = family | {cls.__name__ for cls in known}
    return found
