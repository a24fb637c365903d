"""What a parameter receives: by its annotation, as `self`, from the function it replaces, or from its callers."""

import ast

from veneer.drift.model import annotations, inference, members
from veneer.drift.model.syntax import (
    Callee,
    Def,
    call_of,
    decorators,
    is_upstream,
    keyword,
    parent,
    positional_parameters,
)
from veneer.drift.model.values import Class, Function, Instance, Super, Values, union
from veneer.drift.model.world import World

_MOST_CALLERS = 4
_COMMON_NAME = 40


def passed_to(world: World, parameter: ast.arg) -> Values:
    arguments = parent(parameter)
    function = parent(arguments) if arguments else None
    if not isinstance(function, Callee) or parameter in (function.args.vararg, function.args.kwarg):
        return ()
    declared = annotations.promised(world, parameter.annotation)
    patched = world.patch_parameters.get(parameter, ())
    if isinstance(patched, ast.arg):
        return declared or inference.infer(world, patched)
    if any(isinstance(value, Function) for value in patched):  # says more than `Callable[..., T]` does
        return patched
    if declared or patched:
        return declared or patched
    cls = parent(function)
    if isinstance(cls, ast.ClassDef) and isinstance(function, Def):
        kinds = decorators(function)
        if "staticmethod" not in kinds and [parameter] == positional_parameters(function)[:1]:
            on_class = "classmethod" in kinds or function.name in ("__new__", "__init_subclass__")
            return (Class(cls, exact=False) if on_class else Instance(cls),)
        if not is_upstream(function):
            for base in members.member(world, Super(cls), function.name).definitions[:1]:
                if isinstance(base, Def) and (same := counterpart(function, parameter, base)):
                    return inference.infer(world, same)
    return (
        () if is_upstream(function) or isinstance(function, ast.Lambda) else _from_callers(world, function, parameter)
    )


def counterpart(function: Callee, parameter: ast.arg, original: Callee, offset: int = 0) -> ast.arg | None:
    """The parameter of `original` that `parameter` stands for: by name, else by place."""
    theirs, ours = positional_parameters(original), positional_parameters(function)[offset:]
    named = [candidate for candidate in (*theirs, *original.args.kwonlyargs) if candidate.arg == parameter.arg]
    if named or parameter not in ours or len(ours) != len(theirs) or getattr(original, "name", "") == "__init__":
        return named[0] if named else None
    return theirs[ours.index(parameter)]


def _from_callers(world: World, function: Def, parameter: ast.arg) -> Values:
    cls = parent(function)
    constructs = function.name == "__init__" and isinstance(cls, ast.ClassDef)
    mentions = world.overlay.mentions.get(getattr(cls, "name", "") if constructs else function.name, [])
    found: list[Values] = []
    for call in filter(None, map(call_of, mentions if len(mentions) < _COMMON_NAME else ())):
        for callee in inference.infer(world, call.func):
            if isinstance(callee, Class | Function) and callee.node is (cls if constructs else function):
                places = positional_parameters(function)[isinstance(callee, Class) or callee.bound :]
                given = dict(zip(places, call.args, strict=False)).get(parameter) or keyword(call, parameter.arg)
                found += [inference.infer(world, given)] if given else []
        if len(found) >= _MOST_CALLERS:
            break
    return union(found)
