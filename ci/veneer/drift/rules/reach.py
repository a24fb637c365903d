"""Overrides and patches that upstream no longer reaches: the target is gone, uncalled, or hidden by something new."""

import ast
from collections.abc import Iterator
from dataclasses import replace

from veneer.drift.change import Change
from veneer.drift.findings import Finding
from veneer.drift.model import hooks, members, moves, usage
from veneer.drift.model.hooks import Hook
from veneer.drift.model.scopes import ANY_ERROR, bindings, catcher, instance_writes
from veneer.drift.model.syntax import Def, ancestors, function_of, is_property, name_of, own_nodes, place, string
from veneer.drift.model.values import Class, Module
from veneer.drift.model.world import World
from veneer.drift.rules.subclasses import active_methods


def check(change: Change) -> Iterator[Finding]:
    for old, new in change.hook_pairs():
        if old is None:
            continue
        if not isinstance(new.owner, Module):
            yield from _shadowed(change, old, new)
        if not hooks.target(change.before, old).definitions:
            yield from _collision(change, new)
            continue
        if not hooks.target(change.after, new).found:
            yield from (_aimless if new.is_implied else _orphan)(change, old, new)
        elif isinstance(new.owner, Module):
            yield from _bypassed(change, old, new.owner.name)
        elif not new.name.startswith("__"):
            yield from _uncalled(change, old, new)


def _collision(change: Change, hook: Hook) -> Iterator[Finding]:
    """A method that the subclass made for its own use, and whose name upstream has now taken too."""
    theirs = hooks.target_function(change.after, hook)
    if theirs is None or hook.style != "override" or hook.function is None or hook.name.startswith("__"):
        return
    is_own = _is_used_by_overlay(change, hook) and not hooks.delegates(change.after, hook)
    if is_own and usage.is_member_used(change.after, hook):
        message = f"{change.release} has a {hook.name} of its own at {place(theirs)}, and will call this one instead."
        symbol = hooks.symbol(change.after, hook)
        yield change.finding(
            hook.site, symbol, "name-collision", message, severity="review", before="absent", after="present"
        )


def _aimless(change: Change, old: Hook, new: Hook) -> Iterator[Finding]:
    is_caught = isinstance(new.site, ast.AST) and catcher(new.site, ANY_ERROR | {"AttributeError"})
    if not is_caught and not _has_heir(change, new):
        successor = moves.successor(change.before, old.owner, change.after, new.owner, new.name)
        message = f"{change.release} has no {new.name} to patch."
        yield change.lost(new.site, hooks.symbol(change.before, old), "patch-target", message, successor)


def _orphan(change: Change, old: Hook, new: Hook) -> Iterator[Finding]:
    """A patch of a missing name is an attribute's finding; this is about overrides."""
    if new.style != "override" or isinstance(new.owner, Module) or isinstance(old.owner, Module):
        return
    if members.unknown_bases(change.after, new.owner.node) - members.unknown_bases(change.before, old.owner.node):
        return
    if refusal := _refusal_of(change.after, new.owner.node, new.name):
        message = f"{change.release} refuses a subclass that defines {new.name}, at {place(refusal)}."
        yield change.lost(new.site, hooks.symbol(change.before, old), "override-orphaned", message, None)
        return
    if _is_used_by_overlay(change, new) or _has_heir(change, new):
        return
    was_sure, were_doubtful = usage.typed_uses(change.before, old)
    fitting = hooks.offered(change.after, new) if was_sure and not new.wrapper.endswith("property") else None
    is_sure, are_doubtful = usage.typed_uses(change.after, new, fitting)
    if is_sure or (are_doubtful - were_doubtful if was_sure else are_doubtful):
        return
    successor = moves.successor(change.before, old.owner, change.after, new.owner, new.name)
    message = f"{new.name} overrides nothing in {change.release}, so upstream no longer uses it."
    finding = change.lost(new.site, hooks.symbol(change.before, old), "override-orphaned", message, successor)
    if was_sure or were_doubtful:
        yield finding
    elif new.function:
        yield replace(finding, severity="review")


def _refusal_of(world: World, cls: ast.ClassDef, name: str) -> ast.If | None:
    """Where a base's `__init_subclass__` raises because a subclass has `name`."""
    checks = (c for base in hooks.upstream_lineage(world, cls) for c in bindings(base).get("__init_subclass__", ()))
    for node in (node for check in checks for node in own_nodes(check)):
        match node:
            case ast.If(ast.Compare(key, [ast.In()]) | ast.Call(ast.Name("hasattr"), [_, key]), [*_, ast.Raise()]):
                if string(key) == name:
                    return node
    return None


def _has_heir(change: Change, new: Hook) -> bool:
    """Whether the class also overrides a name that only the later release has, as one written for both would."""
    earlier = hooks.hooks(change.before)
    return any(
        hooks.target(change.after, hook).definitions and not hooks.target(change.before, earlier[key]).found
        for key, hook in hooks.hooks(change.after).items()
        if hook.owner == new.owner and key in earlier
    )


def _is_used_by_overlay(change: Change, hook: Hook) -> bool:
    return any(
        isinstance(node, ast.Attribute)
        and hook.site not in set[object](ancestors(node))
        and name_of(node.value) in ("self", "cls")
        for node in change.overlay.mentions.get(hook.name, ())
    )


def _uncalled(change: Change, old: Hook, new: Hook) -> Iterator[Finding]:
    if new.name == "forward" or (new.function is None and new.style != "override"):
        return
    if usage.is_member_used(change.after, new) or not usage.is_member_used(change.before, old):
        return
    if not _is_used_by_overlay(change, new) and not _has_heir(change, new):
        message = f"Nothing in {change.release} uses {new.name} any more, so the {hooks.describe(new)} has no effect."
        yield change.finding(
            new.site, hooks.symbol(change.before, old), "no-longer-called", message, before="used", after="unused"
        )


def _bypassed(change: Change, hook: Hook, module: str) -> Iterator[Finding]:
    now = usage.global_uses(change.after, module, hook.name)
    if "late" in now or not (was := usage.global_uses(change.before, module, hook.name)) or was == now:
        return
    symbol = f"{module}.{hook.name}"
    if not now:
        moved = moves.moved_name(change.after, change.before, module, hook.name)
        message = f"Nothing in {change.release} reads {hook.name} from {module} any more, so the patch has no effect."
        yield change.finding(
            hook.site, symbol, "no-longer-called", message, before="used", after="unused", moved_to=moved
        )
    else:
        message = (
            f"{change.release} uses {hook.name} only through imports, which miss a patch that is applied after them."
        )
        yield change.finding(
            hook.site, symbol, "no-longer-called", message, severity="review", before="used", after="imported"
        )


def _shadowed(change: Change, old: Hook, new: Hook) -> Iterator[Finding]:
    def writes(world: World, hook: Hook) -> list[ast.AST]:
        assert not isinstance(hook.owner, Module)
        found = [
            n for cls in hooks.upstream_lineage(world, hook.owner.node) for n in instance_writes(cls).get(hook.name, ())
        ]
        return [node for node in found if function_of(node) in active_methods(world, hook.owner.node)]

    if new.style != "override" and not isinstance(new.owner, Class):
        return
    if new.function is None and isinstance(next(iter(hooks.target(change.after, new).definitions), None), ast.Name):
        return  # upstream refines a default of its own, presumably starting from ours
    settable = isinstance(new.site, Def) and any(name_of(node) == "setter" for node in new.site.decorator_list)
    if not settable and (now := writes(change.after, new)) and not writes(change.before, old):
        effect = "fails on" if isinstance(new.site, Def) and is_property(new.site) else "hides"
        message = f"{change.release} sets self.{new.name} at {place(now[0])}, which {effect} the {hooks.describe(new)}."
        symbol = hooks.symbol(change.before, old)
        yield change.finding(
            new.site, symbol, "override-shadowed", message, before="on the class", after="set on the instance"
        )
