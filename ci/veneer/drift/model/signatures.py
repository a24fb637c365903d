"""What a function or a constructor accepts, and what a call passes."""

import ast
from dataclasses import replace

from veneer.drift.model import fields, flow, inference, members
from veneer.drift.model.binding import Arguments, Parameter, Signature
from veneer.drift.model.scopes import bindings, is_written, scope_of
from veneer.drift.model.syntax import (
    Callee,
    Def,
    call_of,
    is_upstream,
    name_of,
    parent,
    positional_parameters,
    source_of,
    string,
)
from veneer.drift.model.values import Class, Function, Instance, Value
from veneer.drift.model.world import World, remembered


def declared(function: Callee, skipped: int = 0) -> Signature:
    arguments = function.args
    placed = positional_parameters(function)
    defaults = [None] * (len(placed) - len(arguments.defaults)) + list(arguments.defaults)
    parameters = [
        Parameter(node.arg, default is None, default, node.annotation, by_name=node not in arguments.posonlyargs)
        for node, default in zip(placed, defaults, strict=True)
    ][skipped:]
    parameters += [
        Parameter(node.arg, default is None, default, node.annotation, by_place=False)
        for node, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
    ]
    return Signature(function, tuple(parameters), arguments.vararg is not None, arguments.kwarg is not None)


def of_callee(world: World, callee: ast.AST) -> list[Signature]:
    return [signature for value in inference.infer(world, callee) if (signature := of_value(world, value))]


@remembered(on_cycle=None)
def of_value(world: World, value: Value) -> Signature | None:
    match value:
        case Function():
            return _through_forwarding(world, declared(value.node, int(value.bound)))
        case Instance():
            return next((of_value(world, target) for target in inference.call_targets(world, value)), None)
        case Class():
            for cls in members.lineage(world, value.node):
                for name in ("__init__", "__new__"):
                    own = bindings(cls).get(name, [None])[-1]
                    if isinstance(own, Def) and (name == "__init__" or not (own.args.vararg or own.args.kwarg)):
                        return of_value(world, Function(own, bound=True))
                if generated := fields.constructor(world, cls):
                    return generated
    return None


def _through_forwarding(world: World, signature: Signature) -> Signature:
    """A function that hands its `**kwargs` to one callee accepts just the keywords which that callee accepts."""
    function = signature.definition
    if not isinstance(function, Def) or function.args.kwarg is None:
        return signature
    calls = [
        call
        for node in ast.walk(function)
        if isinstance(node, ast.keyword) and node.arg is None and name_of(node.value) == function.args.kwarg.arg
        if isinstance(call := parent(node), ast.Call)
    ]
    targets = of_callee(world, calls[0].func) if len(calls) == 1 else []
    if len(targets) != 1:
        return signature
    target, call = targets[0], calls[0]
    hands_on_all = [type(argument) for argument in call.args] == [ast.Starred] and len(call.keywords) == 1
    if hands_on_all and signature.more_places and not signature.parameters:
        return target
    spelled = [text for node in ast.walk(function) if (text := string(node)) and text.isidentifier()]
    offered = [*target.parameters, *(Parameter(text, False) for text in spelled)]
    further = {
        p.name: replace(p, required=False, by_place=False) for p in reversed(offered) if p.name not in signature.names
    }
    return replace(signature, forwarded=(*further.values(), *target.forwarded), more_names=target.more_names)


def arguments_of(world: World, call: ast.Call) -> Arguments:
    placed: list[ast.expr] = []
    named: dict[str, ast.expr] = {}
    more_places = more_names = False
    for argument in call.args:
        items = inference.origin(world, argument.value) if isinstance(argument, ast.Starred) else None
        is_fixed = isinstance(items, ast.Tuple) or (
            isinstance(argument, ast.Starred) and not _other_uses(argument.value)
        )
        if is_fixed and isinstance(items, ast.Tuple | ast.List) and ast.Starred not in map(type, items.elts):
            placed += [] if more_places else items.elts
        elif items is not None:
            more_places = True
        elif not more_places:
            placed.append(argument)
    for given in call.keywords:
        entries, complete = ({given.arg: given.value}, True) if given.arg else _entries(world, given.value)
        named |= entries
        more_names |= not complete
    return Arguments(tuple(placed), named, more_places, more_names)


def _other_uses(value: ast.expr) -> list[ast.AST]:
    """The other reads of a name in its scope, any of which may change what it holds."""
    uses = source_of(value).mentions.get(value.id, ()) if isinstance(value, ast.Name) else ()
    reads = (use for use in uses if isinstance(use, ast.Name) and use is not value and not is_written(use))
    return [use for use in reads if not isinstance(parent(use), ast.keyword) and scope_of(use) is scope_of(value)]


def _entries(world: World, mapping: ast.expr, depth: int = 4) -> tuple[dict[str, ast.expr], bool]:
    """The known keys of a `**mapping`, and whether those are all."""
    entries, complete = _spelled_entries(world, inference.origin(world, mapping), depth)
    for use in _other_uses(mapping):
        above = parent(use)
        method = call_of(above) if isinstance(above, ast.Attribute) else None
        key = string(
            above.slice if isinstance(above, ast.Subscript) else method.args[0] if method and method.args else None
        )
        is_set = (isinstance(above, ast.Subscript) and is_written(above)) or name_of(method) == "setdefault"
        if key and is_set and isinstance(above, ast.expr):
            entries |= {key: above} if _happens(world, above) else {}
            complete &= _happens(world, above) or not flow.is_reachable(world, above)
            continue
        complete = False
        if name_of(method) == "pop" or isinstance(getattr(above, "ctx", None), ast.Del):
            entries.pop(key or "", None)
        elif method and name_of(method) == "update" and _happens(world, method):
            entries |= _spelled_entries(world, method, depth)[0]
    return entries, complete


def _happens(world: World, node: ast.AST) -> bool:
    return flow.is_reachable(world, node) if is_upstream(node) else flow.runs(world, node)


def _spelled_entries(world: World, node: ast.AST, depth: int) -> tuple[dict[str, ast.expr], bool]:
    pairs: list[tuple[str | None, ast.expr]]  # without a key, the value is a further mapping
    match node:
        case ast.Dict(keys, values):
            pairs = [((string(key) or "") if key else None, value) for key, value in zip(keys, values, strict=True)]
        case ast.Call(ast.Name("dict") | ast.Attribute(_, "update"), mappings, named):
            pairs = [*((None, mapping) for mapping in mappings), *((given.arg, given.value) for given in named)]
        case ast.BinOp(left, ast.BitOr(), right):
            pairs = [(None, left), (None, right)]
        case _:
            return {}, False
    entries: dict[str, ast.expr] = {}
    complete = True
    for key, value in pairs:
        more, is_all = (
            ({key: value}, True) if key else _entries(world, value, depth - 1) if key is None and depth else ({}, False)
        )
        entries |= more
        complete &= is_all
    return entries, complete
