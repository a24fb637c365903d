"""Results that the overlay can no longer take apart, await or use as it does."""

import ast
from collections.abc import Iterator

from veneer.drift.change import Change
from veneer.drift.findings import Finding
from veneer.drift.model import inference, likeness, members, signatures, spelling
from veneer.drift.model.scopes import guards, is_written
from veneer.drift.model.syntax import (
    Def,
    decorators,
    function_of,
    is_generator,
    is_upstream,
    name_of,
    parent,
    qualified,
    source_of,
)
from veneer.drift.model.values import NONE, Function, Instance, Value, Values
from veneer.drift.model.world import World
from veneer.drift.plain.calls import is_deferred


def check(change: Change) -> Iterator[Finding]:
    for finding, node in (
        *_unpackings(change),
        *_indexes(change),
        *_patterns(change),
        *_calls(change),
        *_fields(change),
    ):
        if change.runs(node) and change.ran(node):
            yield finding


def _layout(world: World, values: Values) -> list[list[str]]:
    """For each alternative that is a tuple, what stands in each place: a field's name, or a type."""
    layouts = []
    for value in values:
        if parts := inference.places(world, value):
            if isinstance(value, Instance):
                layouts.append([name_of(field.target) for field in value.node.body if isinstance(field, ast.AnnAssign)])
            else:
                layouts.append([likeness.spell(world, part) or "?" for part in parts])
    return layouts


def _is_other_than_tuple(world: World, values: Values) -> bool:
    def is_other(value: Value) -> bool:
        if isinstance(value, Instance) and any(
            members.member(world, value, n).found for n in ("__iter__", "__getitem__")
        ):
            return False
        return value == NONE or likeness.family(world, value) not in (None, "a tuple", "a sequence")

    return bool(values) and all(map(is_other, values))


def _is_moved(old: list[str], new: list[str], at: int) -> bool:
    return (
        old[at] != new[at]
        and "?" not in (old[at], new[at])
        and old[at] in new
        and old.count(old[at]) <= new.count(old[at])
    )


def _producer(change: Change, node: ast.AST) -> str | None:
    """The upstream function or class that decides the shape of a value."""
    node = inference.origin(change.before, node)
    node = node.value if isinstance(node, ast.Await) else node
    callees = inference.infer(change.before, node.func) if isinstance(node, ast.Call) else ()
    functions = [
        f for v in callees for f in (inference.call_targets(change.before, v) if isinstance(v, Instance) else [v])
    ]
    nodes = [v.node for v in (*functions, *inference.infer(change.before, node)) if isinstance(v, Function | Instance)]
    if isinstance(node, ast.Attribute):
        member = members.any_member(change.before, inference.infer(change.before, node.value), node.attr)
        nodes += member.definitions if member else ()  # type: ignore[arg-type]
    return next(map(qualified, filter(is_upstream, nodes)), None)


def _shape_finding(
    change: Change, at: ast.AST, value: ast.AST, old: list[str], new: Values
) -> Iterator[tuple[Finding, ast.AST]]:
    tests = (name_of(part) for guard in guards(at) if isinstance(guard.test, ast.expr) for part in ast.walk(guard.test))
    if (symbol := _producer(change, value)) and not {"len", "isinstance"} & set(tests):
        layouts = _layout(change.after, new)
        now = f"({', '.join(layouts[0])})" if layouts else likeness.spell(change.after, new)
        message = (
            f"{name_of(value) or 'The value'} has another shape in {change.release}, and is taken apart by the old one."
        )
        yield change.finding(at, symbol, "result-shape", message, before=f"({', '.join(old)})", after=now), at


def _unpackings(change: Change) -> Iterator[tuple[Finding, ast.AST]]:
    for target in change.nodes(ast.Tuple):
        holder = parent(target)
        value = getattr(holder, "value", None) or getattr(holder, "iter", None)
        if not isinstance(target.ctx, ast.Store) or value is None:
            continue
        starred = [isinstance(part, ast.Starred) for part in target.elts]
        count = len(starred)
        read = [at for at in range(starred.index(True) if any(starred) else count) if name_of(target.elts[at]) != "_"]

        def fitting(
            world: World, target: ast.Tuple = target, count: int = count, open_: bool = any(starred)
        ) -> list[list[str]]:
            layouts = _layout(world, inference.assigned_to(world, target))
            return [layout for layout in layouts if len(layout) == count or (open_ and len(layout) >= count - 1)]

        old, new = fitting(change.before), fitting(change.after)
        values = inference.assigned_to(change.after, target)
        if old and new:
            broken = all(any(_is_moved(old[0], layout, at) for at in read) for layout in new)
        else:
            shaped = len(_layout(change.after, values)) == len([value for value in values if value != NONE]) > 0
            broken = bool(old) and (shaped or _is_other_than_tuple(change.after, values))
        if broken:
            yield from _shape_finding(change, target, value, old[0], values)


def _indexes(change: Change) -> Iterator[tuple[Finding, ast.AST]]:
    for node in change.nodes(ast.Subscript):
        match node.slice:
            case ast.Constant(value=int(at)):
                pass
            case ast.UnaryOp(ast.USub(), ast.Constant(value=int(back))):
                at = -back
            case _:
                continue
        old = [
            layout
            for layout in _layout(change.before, inference.infer(change.before, node.value))
            if -len(layout) <= at < len(layout)
        ]
        if old:
            values = inference.infer(change.after, node.value)
            new = _layout(change.after, values)
            lost = bool(new) and all(
                not -len(layout) <= at < len(layout) or _is_moved(old[0], layout, at) for layout in new
            )
            if lost or _is_other_than_tuple(change.after, values):
                yield from _shape_finding(change, node, node.value, old[0], values)


def _patterns(change: Change) -> Iterator[tuple[Finding, ast.AST]]:
    """Class patterns that take fields by their place."""
    for pattern in change.nodes(ast.MatchClass):
        old, new = (signatures.of_callee(world, pattern.cls) for world in (change.before, change.after))
        if old and new and isinstance(cls := old[0].definition, ast.ClassDef) and is_upstream(cls):
            read = [at for at, part in enumerate(pattern.patterns) if ast.unparse(part) != "_"]
            shifts = (likeness.shifted_place(change.before, old[0], change.after, new[0], at) for at in read)
            if len(pattern.patterns) > len(new[0].places) or any(shifts):
                message = f"The fields of {cls.name} stand in other places in {change.release}."
                yield (
                    change.finding(pattern, qualified(cls), "result-shape", message, before=old[0], after=new[0]),
                    pattern,
                )


def nature(function: Def) -> str:
    if decorators(function) & {"contextmanager", "asynccontextmanager"}:
        return "a context manager"
    is_async = isinstance(function, ast.AsyncFunctionDef)
    if is_generator(function):
        return "an asynchronous generator" if is_async else "a generator"
    return "a coroutine function" if is_async else "a plain function"


def upstream_callee(world: World, call: ast.Call) -> Def | None:
    values = inference.infer(world, call.func)
    node = values[0].node if len(values) == 1 and isinstance(values[0], Function) else None
    return node if isinstance(node, Def) and is_upstream(node) else None


def _calls(change: Change) -> Iterator[tuple[Finding, ast.AST]]:
    for call in change.nodes(ast.Call):
        if not (new := upstream_callee(change.after, call)) or not (old := upstream_callee(change.before, call)):
            continue
        use, caller = parent(call), function_of(call)
        if isinstance(use, ast.Return) and caller and caller.name == old.name:
            continue
        if _is_misused(old, new, use):
            message = f"{old.name} was {nature(old)} and is {nature(new)} in {change.release}."
            yield (
                change.finding(call, qualified(old), "kind-changed", message, before=nature(old), after=nature(new)),
                call,
            )
        elif _is_used_whole(use) and not likeness.read_alike(old.returns, new.returns) and not _is_type_tested(call):
            was, now = inference.infer(change.before, call), inference.infer(change.after, call)
            emptied = now == (NONE,) and was not in ((), (NONE,))
            if emptied or (
                not likeness.are_objects(was + now) and likeness.are_unlike(change.before, was, change.after, now)
            ):
                before, after = likeness.spell(change.before, was), likeness.spell(change.after, now)
                message = f"{old.name} returns {after} in {change.release}; the result is used as it was before."
                yield change.finding(call, qualified(old), "result-shape", message, before=before, after=after), call


def _fields(change: Change) -> Iterator[tuple[Finding, ast.AST]]:
    """Fields whose declared type is of another family, where the overlay computes with them or sets them."""
    for node in change.nodes(ast.Attribute):
        use = parent(node)
        computes = isinstance(use, ast.BinOp | ast.AugAssign | ast.For | ast.comprehension | ast.Compare)
        if not (computes or is_written(node) or (isinstance(use, ast.Subscript | ast.Attribute) and use.value is node)):
            continue
        new = spelling.upstream_definition(change.after, node)
        is_field = new is not None and isinstance(parent(new), ast.AnnAssign)
        old = spelling.upstream_definition(change.before, node) if is_field else None
        declared = [getattr(parent(field), "annotation", None) for field in (old, new) if field]
        if old and new and all(declared) and not likeness.read_alike(*declared):
            was, now = inference.infer(change.before, old), inference.infer(change.after, new)
            against_none = isinstance(use, ast.Compare) and isinstance(use.ops[0], ast.Is | ast.IsNot)
            if likeness.are_unlike(change.before, was, change.after, now) and not against_none:
                before, after = likeness.spell(change.before, was), likeness.spell(change.after, now)
                message = f"{node.attr} is {after} in {change.release}, and was {before}."
                if not likeness.are_objects(was + now):
                    yield (
                        change.finding(
                            node, qualified(old), "type-changed", message, severity="review", before=before, after=after
                        ),
                        node,
                    )


def _is_misused(old: Def, new: Def, use: ast.AST | None) -> bool:
    natures = {nature(old), nature(new)}
    if len(natures) == 1:
        return False
    if nature(new) == "a plain function":
        returns = ast.unparse(new.returns) if new.returns else ""
        if isinstance(use, ast.Await):
            return not any(word in returns for word in ("Awaitable", "Future", "Coroutine", "Task"))
        return returns == "None" and not isinstance(use, ast.Expr)
    if natures <= {"a plain function", "a generator", "a context manager", "an asynchronous generator"}:
        return isinstance(use, ast.Expr | ast.Subscript) or (natures == {"a generator", "an asynchronous generator"})
    return not isinstance(use, ast.Await) if nature(new) == "a coroutine function" else True


def _is_type_tested(call: ast.Call) -> bool:
    """Whether the result is given a name, which the same function then asks `isinstance` about."""
    use = parent(call)
    target = use.targets[0] if isinstance(use, ast.Assign) else getattr(use, "target", None)
    if not isinstance(target, ast.Name) or getattr(use, "value", None) is not call:
        return False
    reads = source_of(call).mentions[target.id]
    return any(name_of(parent(read)) == "isinstance" and function_of(read) is function_of(call) for read in reads)


def _is_used_whole(use: ast.AST | None) -> bool:
    unpacked = isinstance(use, ast.Assign) and isinstance(use.targets[0], ast.Tuple)
    return (not unpacked and not isinstance(use, ast.Expr | ast.Await) and not is_deferred(use)) or (
        isinstance(use, ast.Await) and _is_used_whole(parent(use))
    )
