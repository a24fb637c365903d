"""Modules and classes that stand in for upstream's, and lack what upstream now takes from them."""

import ast
from collections.abc import Callable, Iterator

from veneer.drift.change import Change
from veneer.drift.findings import Finding
from veneer.drift.model import conditions, hooks, inference, members, usage
from veneer.drift.model.hooks import Hook
from veneer.drift.model.scopes import assigned, bindings, is_written, methods
from veneer.drift.model.syntax import (
    ancestors,
    call_of,
    class_of,
    in_vllm,
    name_of,
    parent,
    place,
    qualified,
    source_of,
    string,
)
from veneer.drift.model.values import Class, Foreign, Instance, Module, owners
from veneer.drift.model.world import World
from veneer.drift.plain.loops import is_unrolled

Provides = Callable[[str], bool]


def check(change: Change) -> Iterator[Finding]:
    for at, module, provides in _modules(change):
        if not change.runs(at):
            continue
        if provides is None:
            change.not_analysed(at, f"what the stand-in for {module} holds is unknown")
            continue
        needed = {name: use for name, use in usage.taken_from(change.after, module).items() if not provides(name)}
        earlier = usage.taken_from(change.before, module) if needed and change.ran(at) else {}
        for name, use in needed.items():
            if name not in earlier and not change.after.release.has_module(f"{module}.{name}"):
                message = f"{change.release} takes {name} from {module} at {place(use)}, and the stand-in lacks it."
                yield change.finding(
                    at, f"{module}.{name}", "module-replacement", message, before="not needed", after="required"
                )
    for old, new in change.hook_pairs():
        if old and isinstance(new.replacement, Class) and not members.is_tied(change.after, new.replacement):
            yield from _class(change, old, new, new.replacement)


def _modules(change: Change) -> Iterator[tuple[ast.AST, str, Provides | None]]:
    world = change.after
    for source in change.overlay.sources:
        if in_vllm(source.name) and world.release.has_module(source.name):
            yield source.tree, source.name, _module_provides(world, source.name)
    for at, key, value in _registrations(change):
        made = inference.origin(world, key.value) if isinstance(key, ast.Attribute) and key.attr == "__name__" else key
        named = made.args[0] if isinstance(made, ast.Call) and name_of(made) == "ModuleType" and made.args else key
        for module in filter(in_vllm, conditions.strings(world, named)):
            yield at, module, _provides(world, value)


def _registrations(change: Change) -> Iterator[tuple[ast.AST, ast.expr, ast.expr]]:
    for node in change.overlay.mentions.get("modules", ()):
        use = parent(node)
        if inference.infer(change.after, node) != (Foreign("sys.modules"),) or use is None:
            continue
        call = use if isinstance(use, ast.Call) else parent(use)
        if isinstance(use, ast.Subscript) and is_written(use) and (value := assigned(use)):
            yield use, use.slice, value
        elif isinstance(call, ast.Call) and name_of(call) in ("setdefault", "setitem") and len(call.args) > 1:
            yield call, call.args[-2], call.args[-1]
        elif isinstance(call, ast.Call) and call.args and isinstance(table := call.args[-1], ast.Dict):
            yield from ((key, key, value) for key, value in zip(table.keys, table.values, strict=True) if key)


def _module_provides(world: World, module: str) -> Provides:
    source = world.source(module)
    is_dynamic = source is None or "__getattr__" in bindings(source.tree) or "globals" in source.mentions
    return lambda name: is_dynamic or members.member(world, Module(module), name).found


def _provides(world: World, value: ast.expr) -> Provides | None:
    made = inference.origin(world, value)
    if isinstance(made, ast.Subscript) and name_of(made.slice) == "__name__":
        return _module_provides(world, source_of(value).name)
    for owner in owners(inference.infer(world, value)):
        if isinstance(owner, Module):
            return _module_provides(world, owner.name)
        return lambda name: (found := members.member(world, owner, name)).found or found.open
    if not isinstance(made, ast.Call) or name_of(made) not in ("ModuleType", "SimpleNamespace"):
        return None
    names = {given.arg for given in made.keywords}
    for use in source_of(value).mentions.get(name_of(value), ()):
        above = parent(use)
        if above is not None and name_of(above) in ("__dict__", "vars") and (update := _update_of(above)):
            names.update(_keys_given_to(update))
        elif isinstance(above, ast.Attribute):
            names.add(None if above.attr in ("__dict__", "__getattr__") else above.attr)
        elif any(map(is_unrolled, ancestors(use))):
            continue
        elif isinstance(above, ast.Call) and name_of(above) in ("setattr", "vars"):
            names.update(conditions.strings(world, above.args[1]) or [None] if len(above.args) > 1 else [None])
    return None if None in names else names.__contains__


def _update_of(mapping: ast.AST) -> ast.Call | None:
    method = parent(mapping)
    return call_of(method) if isinstance(method, ast.Attribute) and method.attr == "update" else None


def _keys_given_to(update: ast.Call) -> Iterator[str | None]:
    """None stands for keys that are not known."""
    yield from (given.arg for given in update.keywords)
    for table in update.args:
        yield from map(string, table.keys) if isinstance(table, ast.Dict) else [None]


def _class(change: Change, old: Hook, new: Hook, ours: Class) -> Iterator[Finding]:
    was, now = hooks.target_value(change.before, old), hooks.target_value(change.after, new)
    if not isinstance(was, Class) or not isinstance(now, Class):
        return
    family = members.lineage(change.after, now.node)
    for method in (method for cls in family for method in methods(cls)):
        name = method.name
        if members.member(change.before, was, name).found or members.member(change.after, ours, name).found:
            continue
        uses = usage.member_uses(change.after, Hook(new.site, "patch", Instance(now.node), name, None))
        if use := next((use for use in uses if class_of(use) not in family and not string(use)), None):
            message = f"{change.release} uses {name} at {place(use)}, and the stand-in {ours.node.name} lacks it."
            yield change.finding(
                new.site, qualified(method), "new-required-method", message, before="absent", after="required"
            )
