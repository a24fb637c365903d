"""What a function or a constructor accepts, and what a call passes."""

import ast
from dataclasses import replace

from veneer.drift.model import fields, flow, inference, members
from veneer.drift.model.binding import Arguments, Parameter, Signature
from veneer.drift.model.scopes import bindings, is_written, scope_of
from veneer.drift.model.syntax import Callee, Def, call_of, name_of, parent, positional_parameters, source_of, string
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
        if isinstance(items, ast.Tuple) and not any(isinstance(item, ast.Starred) for item in items.elts):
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


def _entries(world: World, mapping: ast.expr) -> tuple[dict[str, ast.expr], bool]:
    """The known keys of a `**mapping`, and whether those are all."""
    match inference.origin(world, mapping):
        case ast.Dict() as display:
            pairs = [(string(key), value) for key, value in zip(display.keys, display.values, strict=True)]
        case ast.Call(ast.Name("dict"), []) as call:
            pairs = [(given.arg, given.value) for given in call.keywords]
        case _:
            pairs = [(None, mapping)]
    complete = all(key for key, _ in pairs)
    entries = {key: value for key, value in pairs if key}
    for use in source_of(mapping).mentions.get(mapping.id, ()) if isinstance(mapping, ast.Name) else ():
        above = parent(use)
        if not isinstance(use, ast.Name) or is_written(use) or isinstance(above, ast.keyword):
            continue
        if scope_of(use) is scope_of(mapping):
            complete = False
            if isinstance(above, ast.Subscript) and is_written(above) and (key := string(above.slice)):
                if flow.is_reachable(world, above):
                    entries[key] = above
            elif isinstance(above, ast.Attribute) and (method := call_of(above)) and above.attr == "pop":
                entries.pop(string(method.args[0]) or "" if method.args else "", None)
            elif isinstance(above, ast.Subscript) and isinstance(above.ctx, ast.Del):
                entries.pop(string(above.slice) or "", None)
    return entries, complete
