"""Dictionaries that upstream turns into one of its configuration classes."""

import ast
from collections.abc import Iterator

from veneer.drift.change import Change
from veneer.drift.findings import Finding
from veneer.drift.model import annotations, conditions, fields, inference, members, moves, signatures
from veneer.drift.model.binding import Signature
from veneer.drift.model.syntax import is_upstream, name_of, parent, qualified, string
from veneer.drift.model.values import Class, Instance, Values
from veneer.drift.model.world import World


def check(change: Change) -> Iterator[Finding]:
    for given in change.nodes(ast.keyword):
        table, call = inference.origin(change.after, given.value), parent(given)
        if given.arg and isinstance(table, ast.Dict) and isinstance(call, ast.Call):
            old, new = (_class_for(world, call, given.arg) for world in (change.before, change.after))
            if old and new and change.runs(given):
                yield from _entries(change, table, old, new)


def _class_for(world: World, call: ast.Call, name: str) -> Signature | None:
    """The class that the parameter is annotated with, or else the one that it is named after."""
    for signature in signatures.of_callee(world, call.func):
        if is_upstream(signature.definition) and (parameter := signature.keywords.get(name)):
            namesake = name.title().replace("_", "")
            homes = moves.definers(world, namesake) if "_" in name else set()
            named = members.resolve(world, f"{homes.pop()}:{namesake}") if len(homes) == 1 else None
            return _constructor(world, annotations.promised(world, parameter.annotation) + (named or ()))
    return None


def _constructor(world: World, values: Values) -> Signature | None:
    found = (fields.constructor(world, value.node) for value in values if isinstance(value, Class | Instance))
    return next(filter(None, found), None)


def _entries(change: Change, table: ast.Dict, old: Signature, new: Signature) -> Iterator[Finding]:
    for key, value in zip(table.keys, table.values, strict=True):
        was, now = old.keywords.get(string(key) or ""), new.keywords.get(string(key) or "")
        if key is None or was is None:
            continue
        symbol, owner = f"{qualified(old.definition)}.{was.name}", name_of(old.definition)
        if now is None:
            yield change.lost(key, symbol, "string-reference", f"{owner} has no field {was.name} in {change.release}.")
        elif isinstance(value, ast.Dict):
            inner_old = _constructor(change.before, annotations.promised(change.before, was.annotation))
            inner_new = _constructor(change.after, annotations.promised(change.after, now.annotation))
            yield from _entries(change, value, inner_old, inner_new) if inner_old and inner_new else ()
        elif choices := annotations.choices(change.after, now.annotation):
            dropped = (annotations.choices(change.before, was.annotation) or frozenset()) - choices
            for text in dropped.intersection(conditions.strings(change.after, value)):
                message = f"{text!r} is no longer a choice for {owner}.{was.name} in {change.release}."
                yield change.lost(value, symbol, "string-reference", message)
