"""What an expression stands for, as far as imports, assignments and annotations say. The rest is left to jedi."""

import ast
import builtins
import re
from collections.abc import Iterator

from veneer.drift.model import additions, annotations, conditions, filling, flow, members, parameters
from veneer.drift.model.scopes import assigned, bindings, guards, is_written
from veneer.drift.model.syntax import (
    Def,
    class_of,
    decorators,
    in_vllm,
    is_generator,
    is_property,
    is_upstream,
    keyword,
    name_of,
    parent,
    returned,
    source_of,
)
from veneer.drift.model.values import (
    NONE,
    Class,
    Collection,
    Foreign,
    Function,
    Instance,
    Module,
    Owner,
    Super,
    Unsettled,
    Value,
    Values,
    union,
)
from veneer.drift.model.world import World, remembered
from veneer.drift.plain.building import position

_PASS_THROUGH = {"copy.copy", "copy.deepcopy", "dataclasses.replace", "weakref.proxy", "inspect.unwrap"}
_REGROUPING = {f"builtins.{name}" for name in ("dict", "max", "min", "next", "zip")}
_SAME_ITEMS = {f"builtins.{name}" for name in ("list", "tuple", "set", "sorted", "reversed", "iter")}
_RESOLVER = re.compile(r"resolve|qualname|^locate$|import_(string|from|obj|attr|class)|load_(obj|class)")


@remembered(on_cycle=())
def infer(world: World, node: ast.AST) -> Values:
    match node:
        case ast.Name() | ast.Attribute() if is_written(node):
            return assigned_to(world, node)
        case ast.Name():
            return _name(world, node)
        case ast.Attribute():
            return _narrowed(world, node) or attribute(world, infer(world, node.value), node.attr)
        case ast.Call(ast.Attribute(original, "model_copy" | "_replace")):
            return infer(world, original)
        case ast.Call(_, [path]) if _RESOLVER.search(name_of(node)) and (named := _named(world, path)):
            return named
        case ast.Call():
            return union(_result(world, callee, node) for callee in infer(world, node.func))
        case ast.Subscript():
            return union(_item(world, value, node) for value in infer(world, node.value))
        case ast.alias():
            return _import(world, node)
        case ast.arg():
            return parameters.passed_to(world, node)
        case ast.ClassDef():
            return (Class(node),)
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.Lambda():
            return (Function(node),)
        case ast.Await(value=inner) | ast.NamedExpr(value=inner):
            return infer(world, inner)
        case ast.IfExp():
            holds = None if is_upstream(node) else conditions.decide(world, node.test).holds
            return union(
                infer(world, part) for part, on in ((node.body, True), (node.orelse, False)) if holds in (on, None)
            )
        case ast.BoolOp():
            return union(infer(world, part) for part in node.values)
        case ast.Constant():
            return (NONE if node.value is None else Foreign(f"builtins.{type(node.value).__name__}"),)
        case ast.Tuple() if not any(isinstance(part, ast.Starred) for part in node.elts):
            return (Collection("tuple", tuple(infer(world, part) for part in node.elts)),)
        case ast.MatchAs(ast.MatchClass(cls)):
            return _instances(world, cls)
        case ast.List([]) | ast.Dict([]) if not is_upstream(node):
            return filling.filled(world, node)
        case ast.List() | ast.Set():
            return (Collection("sequence", (union(infer(world, part) for part in node.elts[:8]),)),)
        case ast.ListComp() | ast.SetComp() | ast.GeneratorExp():
            return (Collection("sequence", (infer(world, node.elt),)),)
        case ast.Dict():
            return (Collection("mapping", ((), union(infer(world, part) for part in node.values[:8]))),)
        case ast.DictComp():
            return (Collection("mapping", (infer(world, node.key), infer(world, node.value))),)
    return ()


def origin(world: World, node: ast.AST) -> ast.AST:
    """The expression behind a name that is assigned once; any other node itself."""
    definitions = flow.definitions_of(world, node) if isinstance(node, ast.Name) else ()
    return (assigned(definitions[0]) if len(definitions) == 1 else None) or node


def carries_upstream(world: World, values: Values) -> bool:
    return any(
        isinstance(value, Unsettled)
        or (isinstance(value, Instance) and members.is_tied(world, value))
        or (isinstance(value, Collection) and carries_upstream(world, union(value.items)))
        for value in values
    )


def _named(world: World, path: ast.expr) -> Values:
    return union(members.resolve(world, text) or () for text in conditions.strings(world, path) if in_vllm(text))


def _name(world: World, node: ast.Name) -> Values:
    if definitions := flow.definitions_of(world, node):
        return _narrowed(world, node) or union(infer(world, definition) for definition in definitions)
    source = source_of(node)
    if "*" in bindings(source.tree) and (values := attribute(world, (Module(source.name),), node.id)):
        return values
    return (Foreign(f"builtins.{node.id}"),) if hasattr(builtins, node.id) else ()


def _narrowed(world: World, node: ast.Name | ast.Attribute) -> Values:
    for guard in guards(node):
        for subject, classes in _instance_tests(guard.test, guard.holds):
            if name_of(subject) == name_of(node) and ast.unparse(subject) == ast.unparse(node):
                rebound = flow.definitions_of(world, node) if isinstance(node, ast.Name) else ()
                if not any(position(subject) < position(binding) < position(node) for binding in rebound):
                    return _instances(world, classes)
    return ()


def _instance_tests(test: ast.AST, holds: bool) -> Iterator[tuple[ast.expr, ast.expr]]:
    match test:
        case ast.Call(ast.Name("isinstance"), [subject, classes]) if holds:
            yield subject, classes
        case ast.Compare(ast.Call(ast.Name("type"), [subject]), [ast.Is() | ast.Eq()], [classes]) if holds:
            yield subject, classes
        case ast.UnaryOp(op=ast.Not()):
            yield from _instance_tests(test.operand, not holds)
        case ast.BoolOp() if isinstance(test.op, ast.And) == holds:
            for part in test.values:
                yield from _instance_tests(part, holds)


def _instances(world: World, classes: ast.expr) -> Values:
    if isinstance(classes, ast.Tuple):
        return union(_instances(world, part) for part in classes.elts)
    direct = tuple(Instance(value.node) for value in infer(world, classes) if isinstance(value, Class))
    return direct or annotations.promised(world, classes)


def _import(world: World, alias: ast.alias) -> Values:
    name, member = flow.imported(alias)
    if member is None:
        return module(world, name if alias.asname else name.partition(".")[0])
    return attribute(world, module(world, name), member) or module(world, f"{name}.{member}")


def module(world: World, name: str) -> Values:
    if world.has_module(name):
        return (Module(name),)
    return () if in_vllm(name) or world.has_module(name.partition(".")[0]) else (Foreign(name),)


def assigned_to(world: World, node: ast.AST) -> Values:
    above = parent(node)
    match above:
        case ast.AnnAssign() if name_of(above.annotation) != "TypeAlias":
            declared = annotations.promised(world, above.annotation)
            return declared or (infer(world, above.value) if above.value else ())
        case ast.Assign(value=value) | ast.NamedExpr(value=value) | ast.AnnAssign(value=ast.expr() as value):
            return infer(world, value)
        case ast.For(iter=items) | ast.AsyncFor(iter=items) | ast.comprehension(iter=items):
            return elements(world, infer(world, items))
        case ast.withitem():
            managers = infer(world, above.context_expr)
            entered = (results_of(world, f) for f in attribute(world, managers, "__enter__") if isinstance(f, Function))
            return union(entered) or elements(world, managers)
        case ast.Tuple() | ast.List() if isinstance(node, ast.expr):
            at, count = above.elts.index(node), len(above.elts)
            whole = assigned_to(world, above)
            placed = [parts[at] for value in whole if (parts := places(world, value)) and len(parts) == count]
            return union(placed) if placed else elements(world, tuple(v for v in whole if not places(world, v)))
    return ()


def places(world: World, value: Value) -> tuple[Values, ...] | None:
    """What a tuple or a named tuple holds in each place."""
    if isinstance(value, Collection) and value.kind == "tuple":
        return value.items
    if isinstance(value, Instance) and "NamedTuple" in members.foreign_bases(world, value.node):
        return tuple(infer(world, field.target) for field in value.node.body if isinstance(field, ast.AnnAssign))
    return None


def elements(world: World, values: Values) -> Values:
    def of(value: Value) -> Values:
        if isinstance(value, Collection):
            return union(value.items) if value.kind == "tuple" else value.items[0]
        return (Unsettled(),) if carries_upstream(world, (value,)) else ()

    return union(map(of, values))


def _item(world: World, value: Value, node: ast.Subscript) -> Values:
    if isinstance(value, Function | Class):  # a Triton launch grid, or a generic's arguments
        return (value,)
    if value == Foreign("sys.modules"):
        return union(module(world, name) for name in conditions.strings(world, node.slice))
    if isinstance(node.slice, ast.Slice):
        return (Collection("sequence", (elements(world, (value,)),)),) if isinstance(value, Collection) else ()
    if parts := places(world, value):
        at = node.slice.value if isinstance(node.slice, ast.Constant) else None
        return parts[at] if isinstance(at, int) and at < len(parts) else ()
    return value.items[-1] if isinstance(value, Collection) and value.items else elements(world, (value,))


def attribute(world: World, values: Values, name: str) -> Values:
    return union(_attribute(world, value, name) for value in values)


@remembered(on_cycle=())
def _attribute(world: World, value: Value, name: str) -> Values:
    if isinstance(value, Foreign):
        return (Foreign(value.name and f"{value.name}.{name}"),)
    if isinstance(value, Collection):
        return (Foreign("collection"),)
    if isinstance(value, Function):
        return (Function(value.node, owner=value.owner),) if name in ("__func__", "__wrapped__") else ()
    if not isinstance(value, Owner):
        return (value,)
    definitions = members.member(world, value, name).definitions
    if not definitions and (added := additions.under_own_name(world, value, name)):
        held = union(infer(world, node) for node in added)
        if isinstance(value, Module):
            return held
        return union(as_method(world, value, v.node) if isinstance(v, Function) else (v,) for v in held)
    if isinstance(value, Module):
        return union(infer(world, node) for node in definitions) or module(world, f"{value.name}.{name}")
    if name == "__class__":
        return (Class(value.node, exact=False),)
    if definitions and isinstance(definitions[0], Def):
        return as_method(world, value, definitions[0])
    if definitions and any("Enum" in base for base in members.foreign_bases(world, value.node)):
        return (Instance(value.node),)
    annotated = [node for node in definitions if isinstance(parent(node), ast.AnnAssign)]
    declared = next((found for node in annotated if (found := infer(world, node))), ())
    found = declared or union(infer(world, node) for node in definitions[:6] if not isinstance(node, ast.Call))
    if definitions and isinstance(definitions[0], ast.Name):
        return union(as_method(world, value, v.node) if isinstance(v, Function) else (v,) for v in found)
    return found


def as_method(world: World, owner: Class | Instance | Super, node: Def | ast.Lambda) -> Values:
    if is_property(node):
        cls = parent(node)
        getters = [n for n in bindings(cls).get(name_of(node), ()) if isinstance(n, Def)] if cls else []
        return () if isinstance(owner, Class) or not getters else results_of(world, Function(getters[0]))
    kinds = decorators(node)
    is_static = "staticmethod" in kinds or name_of(node) == "__new__"
    return (Function(node, "classmethod" in kinds or not (is_static or isinstance(owner, Class)), owner.node),)


@remembered(on_cycle=())
def results_of(world: World, function: Function) -> Values:
    annotation = getattr(function.node, "returns", None)
    if name_of(annotation) == "Self" and function.owner:
        return (Instance(function.owner),)
    declared = annotations.promised(world, annotation)
    if declared or is_generator(function.node) or (annotation and is_upstream(function.node)):
        return declared
    live = (value for value in returned(function.node) if is_upstream(value) or flow.is_reachable(world, value))
    return union(infer(world, value) for value in live)


def _result(world: World, callee: Value, call: ast.Call) -> Values:
    match callee:
        case Class():
            return (Instance(callee.node),)
        case Function():
            return results_of(world, callee)
        case Instance():
            return union(results_of(world, function) for function in call_targets(world, callee))
        case Foreign(name="collection") if isinstance(call.func, ast.Attribute):
            receivers = [value for value in infer(world, call.func.value) if isinstance(value, Collection)]
            return union(_collection_method(value, call.func.attr) for value in receivers)
        case Foreign():
            return _foreign_result(world, callee.name, call)
    return (callee,) if isinstance(callee, Unsettled) else ()


def call_targets(world: World, instance: Instance) -> list[Function]:
    """What calling an instance runs: its `__call__`, or the `forward` of a torch module."""
    found = attribute(world, (instance,), "__call__")
    if not found and "Module" in members.all_foreign_bases(world, instance.node):
        found = attribute(world, (instance,), "forward")
    return [value for value in found if isinstance(value, Function)]


def _collection_method(value: Collection, name: str) -> Values:
    if name in ("get", "pop", "popleft", "setdefault") and value.items:
        return value.items[-1]
    if name in ("keys", "values", "items") and value.kind == "mapping":
        held = {"keys": value.items[0], "values": value.items[1], "items": (Collection("tuple", value.items),)}
        return (Collection("sequence", (held[name],)),)
    return (value,) if name == "copy" else ()


def _foreign_result(world: World, name: str, call: ast.Call) -> Values:
    match name, call.args:
        case "builtins.super", []:
            return (Super(cls),) if (cls := class_of(call)) else ()
        case "builtins.super", [start, _]:
            return tuple(Super(value.node) for value in infer(world, start) if isinstance(value, Class))
        case "builtins.type", [subject]:
            return attribute(world, infer(world, subject), "__class__")
        case "builtins.getattr", [subject, asked, *default]:
            found = union(attribute(world, infer(world, subject), n) for n in conditions.strings(world, asked))
            return found or union(infer(world, value) for value in default)
        case "typing.cast", [annotation, _]:
            return annotations.promised(world, annotation)
        case "importlib.import_module" | "sys.modules.get", [asked, *_]:
            return union(module(world, text) for text in conditions.strings(world, asked))
        case "builtins.__import__", [asked, *more] if len(more) > 2 or keyword(call, "fromlist"):
            return _named(world, asked)
        case "builtins.object.__new__", [cls_argument]:
            return _instances(world, cls_argument)
        case "builtins.enumerate", [items, *_]:
            return (Collection("sequence", ((Collection("tuple", ((), elements(world, infer(world, items)))),),)),)
        case _, [subject, *_] if name in _PASS_THROUGH:
            return infer(world, subject)
        case "builtins.filter", [_, items]:
            return (Collection("sequence", (elements(world, infer(world, items)),)),)
        case _, [items, *_] if name in _SAME_ITEMS:
            return (Collection("sequence", (elements(world, infer(world, items)),)),)
        case "builtins.zip", [*groups] if not any(isinstance(group, ast.Starred) for group in groups):
            row = Collection("tuple", tuple(elements(world, infer(world, group)) for group in groups))
            return (Collection("sequence", ((row,),)),)
        case "builtins.next" | "builtins.max" | "builtins.min", [items]:
            return elements(world, infer(world, items))
    may_hand_back = name in _REGROUPING or name.partition(".")[0] in ("collections", "itertools", "heapq", "random")
    if may_hand_back and any(carries_upstream(world, infer(world, argument)) for argument in call.args):
        return (Unsettled(),)
    if isinstance(call.func, ast.Attribute) and Unsettled() in infer(world, call.func.value):
        return (Unsettled(),)
    return (Foreign(),)
