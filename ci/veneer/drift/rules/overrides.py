"""Overrides and patches whose signature no longer fits the way upstream calls them."""

import ast
from collections.abc import Iterator

from veneer.drift.change import Change
from veneer.drift.findings import Finding
from veneer.drift.model import hooks, inference, likeness, signatures, usage
from veneer.drift.model.binding import Arguments, Signature
from veneer.drift.model.hooks import Hook
from veneer.drift.model.syntax import Def, call_of, is_property, name_of, parent, place, returned, string
from veneer.drift.model.values import Function, Module, Values, union
from veneer.drift.model.world import World
from veneer.drift.rules.results import nature

_NOTHING = ast.Constant(None)


def check(change: Change) -> Iterator[Finding]:
    for old, new in change.hook_pairs():
        expected, offered = _expected(change.after, new), hooks.offered(change.after, new)
        if expected is None or offered is None or _is_constructed_by_overlay(change, new):
            continue
        former = _expected(change.before, old) if old else None
        problems = list(_misfits(change, old, new, former, expected, offered))
        if old and former and not problems:
            problems = [*_shifts(change, new, former, expected, offered), *_kinds(change, old, new)]
            problems += _lost_keywords(new, former, expected)
        if problems:
            kind = "override-signature" if new.style == "override" else "patch-signature"
            symbol = hooks.symbol(change.before, old) if old and former else hooks.symbol(change.after, new)
            message = f"The {hooks.describe(new)} no longer fits {change.release}: {'; '.join(problems)}."
            yield change.finding(new.site, symbol, kind, message, before=former or "absent", after=expected)


def _expected(world: World, hook: Hook) -> Signature | None:
    value = hooks.target_value(world, hook)
    if isinstance(value, Function):
        return signatures.declared(value.node, int(value.bound))
    return signatures.of_value(world, value) if value else None


def _is_constructed_by_overlay(change: Change, hook: Hook) -> bool:
    if hook.style != "override" or hook.name != "__init__" or isinstance(hook.owner, Module):
        return False
    return any(map(call_of, change.overlay.mentions.get(hook.owner.node.name, ())))


def _misfits(
    change: Change, old: Hook | None, new: Hook, former: Signature | None, expected: Signature, offered: Signature
) -> Iterator[str]:
    if offered.covers(expected):
        return
    keywords = frozenset(() if offered.more_names else expected.keywords.keys() - offered.keywords.keys())
    if new.name in ("__init__", "forward", "__call__") and former:
        if former.names == expected.names or (new.name == "__init__" and not _fits_somehow(offered, former)):
            return
        keywords -= set(former.names)
    now = _problems(change.after, new, expected, offered, keywords)
    if now and old and former:
        earlier = _problems(change.before, old, former, hooks.offered(change.before, old) or offered, keywords)
        now = {problem: where for problem, where in now.items() if problem not in earlier}
    yield from (f"{problem}{where}" for problem, where in now.items())


def _problems(
    world: World, hook: Hook, expected: Signature, offered: Signature, keywords: frozenset[str]
) -> dict[str, str]:
    found: dict[str, str] = {}
    is_called = False
    for call, arguments in usage.calls(world, hook, keywords):
        is_called |= not (arguments.more_places or arguments.more_names)
        for problem in offered.bind(arguments):
            found.setdefault(problem, f" (called at {place(call)})")
    if not found and not is_called and not _fits_somehow(offered, expected):
        found = dict.fromkeys(offered.bind(next(_calls_of(expected))), "")
    return found


def _calls_of(signature: Signature) -> Iterator[Arguments]:
    """Ways to call a function: first with just what it requires, then with everything."""
    for chosen in ([p for p in signature.parameters if p.required], list(signature.parameters)):
        for count in range(sum(parameter.by_place for parameter in chosen), -1, -1):
            named = {parameter.name: _NOTHING for parameter in chosen[count:]}
            yield Arguments((_NOTHING,) * count, dict(named), signature.more_places, signature.more_names)


def _fits_somehow(offered: Signature, expected: Signature) -> bool:
    return any(not offered.bind(arguments) for arguments in _calls_of(expected))


def _shifts(change: Change, hook: Hook, former: Signature, expected: Signature, offered: Signature) -> Iterator[str]:
    """Places that the replacement reads by their old meaning."""
    if hook.function is None or (hook.name == "__init__" and hook.style == "override"):
        return
    read = {
        at: parameter.name for at, parameter in enumerate(offered.places) if _is_read(hook.function, parameter.name)
    }
    rest = hook.function.args.vararg
    unnamed = len(offered.places) - hooks.leading_in_rest(change.after, hook)
    for node in ast.walk(hook.function):
        match node:
            case ast.Subscript(ast.Name(name), ast.Constant(int(at))) if rest and name == rest.arg:
                read[unnamed + at] = ast.unparse(node)
    for at, name in read.items():
        shift = likeness.shifted_place(change.before, former, change.after, expected, at) if at >= 0 else None
        if shift and name != shift[1]:
            counts = [len(arguments.placed) for _, arguments in usage.calls(change.after, hook, frozenset())]
            if not counts or max(counts) > at:
                yield f"{name} was given '{shift[0]}' and is now given '{shift[1]}'"


def _lost_keywords(hook: Hook, former: Signature, expected: Signature) -> Iterator[str]:
    """Keywords that the replacement looks for in its `**kwargs`."""
    options = hook.function.args.kwarg if hook.function else None
    if hook.function is None or options is None or expected.more_names:
        return
    sought = {
        key
        for node in ast.walk(hook.function)
        if (key := string(node)) and any(name_of(part) == options.arg for part in ast.walk(parent(node) or node))
    }
    if not sought & (set(expected.names) - set(former.names)):
        lost = sought & (set(former.names) - set(expected.names))
        yield from (f"'{key}' is no longer among its keywords" for key in sorted(lost))


def _is_read(function: ast.AST, name: str) -> bool:
    """Whether a parameter is used for more than being passed on in its place."""
    for node in ast.walk(function):
        if isinstance(node, ast.Name) and node.id == name:
            call = parent(node)
            if not (isinstance(call, ast.Call) and isinstance(parent(call), ast.Return) and len(call.args) > 1):
                return True
    return False


def _kinds(change: Change, old: Hook, new: Hook) -> Iterator[str]:
    was, now, ours = hooks.target_function(change.before, old), hooks.target_function(change.after, new), new.function
    if was is None or now is None or not isinstance(ours, Def):
        return
    if is_property(was) != is_property(now) and new.style != "wrap":
        if (is_property(ours) or new.wrapper == "property") != is_property(now):
            yield f"it is now {'a property' if is_property(now) else 'a method'}"
    elif hooks.passes_result_on(change.after, new):
        return
    elif nature(was) == nature(ours) != nature(now) and {nature(was), nature(now)} != {
        "a plain function",
        "a generator",
    }:
        yield f"it is now {nature(now)}"
    else:
        yield from _result_shape(change, was, now, ours)


def _result_shape(change: Change, was: Def, now: Def, ours: Def) -> Iterator[str]:
    def sizes(world: World, values: Values) -> set[int]:
        return {len(inference.places(world, value) or ()) for value in values if likeness.family(world, value)}

    old = inference.results_of(change.before, Function(was))
    new = inference.results_of(change.after, Function(now))
    given = union(inference.infer(change.after, node) for node in returned(ours) if change.runs(node))
    before, after, offered = sizes(change.before, old), sizes(change.after, new), sizes(change.after, given)
    if before and after and not before & after and offered and not offered & after:
        yield f"it must now return {f'{max(after)} values' if max(after) else likeness.spell(change.after, new)}"
    elif likeness.are_unlike(change.before, old, change.after, new) and likeness.are_unlike(
        change.after, given, change.after, new
    ):
        yield f"it must now return {likeness.spell(change.after, new)}"
