"""Strings that name upstream things: objects, classes, methods, options, variables, routes and log text."""

import ast
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from veneer.drift.change import Change
from veneer.drift.findings import Finding
from veneer.drift.model import conditions, inference, members, moves, spelling
from veneer.drift.model.scopes import ANY_ERROR, IMPORT_ERRORS, block_of, catcher, is_written
from veneer.drift.model.syntax import is_upstream, name_of, parent, statement_of, string
from veneer.drift.model.values import Class, Function
from veneer.drift.model.world import World
from veneer.drift.rules.guards import is_reporting

_PATH = re.compile(r"vllm(\.\w+)+(:[\w.]+)?|vllm:[A-Z][\w.]*")
_TAGGED = re.compile(r"vllm::?\w+|/[\w{}/.-]{3,}")
_OPTION = re.compile(r"(?<![\w-])--[a-z][\w-]+")
_VARIABLE = re.compile(r"[A-Z][A-Z0-9]*(_[A-Z0-9]+)+")
_NOT_LITERAL = re.compile(r"%[-.\d]*[a-z]|\\[a-zA-Z][+*?]?|\{[^}]*\}|\[[^]]*\][+*?]?|\.[*+]\??|[\\^$()|+*?]")
_MATCHING = {"startswith", "endswith", "search", "match", "fullmatch", "findall", "finditer", "find", "count", "index"}
_SHORTEST_TEXT = 10


@dataclass(frozen=True)
class Reference:
    what: str
    symbol: str
    exists: Callable[[World, str], bool]
    text: str

    def holds(self, world: World) -> bool:
        return self.exists(world, self.text)


def check(change: Change) -> Iterator[Finding]:
    for node in change.nodes(ast.expr):
        for reference in _references(change, node):
            if reference.holds(change.after) or not reference.holds(change.before):
                continue
            if any(map(change.runs, _uses(change, node))) and change.runs(node) and not _has_alternative(change, node):
                moved = (
                    moves.moved_path(change.before, change.after, reference.text)
                    if reference.what == "object"
                    else None
                )
                message = f"{change.release} no longer has the {reference.what} that {reference.text!r} names."
                yield change.finding(
                    node,
                    reference.symbol,
                    "string-reference",
                    message,
                    before="present",
                    after="absent",
                    moved_to=moved,
                )


def _references(change: Change, node: ast.AST) -> Iterator[Reference]:
    if isinstance(node, ast.JoinedStr | ast.BinOp):
        built = conditions.constant(change.after, node)
        text = built if isinstance(built, str) and _PATH.fullmatch(built) else None
    else:
        text = string(node)
    if not text or isinstance(parent(node), ast.Expr) or is_reporting(node) or _is_annotation(node):
        return
    uses = _uses(change, node)
    if _PATH.fullmatch(text):
        if not any(name_of(parent(use)) == "find_spec" or catcher(use, IMPORT_ERRORS | ANY_ERROR) for use in uses):
            yield Reference("object", text.replace(":", "."), _resolves, text)
    elif _TAGGED.fullmatch(text):
        if not any(_is_decorator_argument(use) for use in uses):
            yield Reference("route" if text[0] == "/" else "name", text, spelling.has_tag, text)
    elif _VARIABLE.fullmatch(text) and (text.startswith("VLLM_") or any(map(_reads_environment, uses))):
        yield Reference("environment variable", f"env:{text}", spelling.has_literal, text)
    elif text.isidentifier():
        yield from _identifier(change, text, uses)
    elif " " in text.strip() and any(map(_is_matched, uses)):
        fragment = max(_NOT_LITERAL.split(text), key=len).strip()
        if len(fragment) >= _SHORTEST_TEXT and " " in fragment:
            yield Reference("message", f"log:{text}", spelling.has_text, fragment)
    elif text.startswith("--") or "vllm" in text:
        for option in _OPTION.findall(text):
            if not any(
                name_of(parent(own)) in ("add_argument", "option", "Option")
                for own in change.overlay.mentions.get(option, ())
            ):
                yield Reference("option", f"option:{option}", spelling.has_option, option)


def _identifier(change: Change, text: str, uses: list[ast.AST]) -> Iterator[Reference]:
    for use in uses:
        holder = parent(use)
        holder = parent(holder) if isinstance(holder, ast.keyword) else holder
        others = [part for part in ast.iter_child_nodes(holder) if part is not use] if holder else []
        if _is_matched(use) and any(_is_class_name(change.after, other) for other in others):
            yield Reference("class", text, spelling.has_class, text)
        elif isinstance(holder, ast.Call) and _calls_by_name(change, holder, use):
            yield Reference("method", text, spelling.has_method, text)
        elif "_" in text.strip("_") or not text.islower():
            meets = isinstance(holder, ast.Call | ast.Compare | ast.Subscript | ast.Assign) and _meets_upstream(
                change, holder
            )
            if meets and not name_of(holder).startswith(("register", "getattr", "hasattr", "setattr")):
                yield Reference("name", text, spelling.has_name, text)


def _resolves(world: World, path: str) -> bool:
    return members.resolve(world, path) is not None or (":" not in path and spelling.is_group(world, path))


def _uses(change: Change, node: ast.AST, depth: int = 3) -> list[ast.AST]:
    """Where a string ends up: through displays, `re.compile`, loops, and the constant that it is assigned to."""
    holder = parent(node)
    if holder and (
        isinstance(holder, ast.Tuple | ast.List | ast.Set) or name_of(holder) in ("compile", "frozenset", "escape")
    ):
        return _uses(change, holder, depth)
    target = holder.targets[0] if isinstance(holder, ast.Assign) else getattr(holder, "target", None)
    if depth and isinstance(target, ast.Name | ast.Attribute) and not _meets_upstream(change, target):
        mentions = change.overlay.mentions.get(name_of(target), ())
        reads = [use for use in mentions if isinstance(use, ast.Name | ast.Attribute) and not is_written(use)]
        return [end for use in reads[:20] for end in _uses(change, use, depth - 1)] or [node]
    return [node]


def _is_annotation(node: ast.AST) -> bool:
    return node in (getattr(parent(node), "annotation", None), getattr(parent(node), "returns", None))


def _is_decorator_argument(use: ast.AST) -> bool:
    call = parent(use)
    return call is not None and call in getattr(parent(call), "decorator_list", ())


def _reads_environment(use: ast.AST) -> bool:
    holder = parent(use)
    holder = parent(holder) if isinstance(holder, ast.Dict) else holder
    return isinstance(holder, ast.expr) and bool(re.search(r"environ|[gs]etenv|\benv\b", ast.unparse(holder)))


def _is_matched(use: ast.AST) -> bool:
    holder = parent(use)
    if isinstance(holder, ast.keyword):
        return holder.arg in ("match", "message")
    return isinstance(holder, ast.Compare) or (
        isinstance(holder, ast.Call | ast.Attribute) and name_of(holder) in _MATCHING
    )


def _is_class_name(world: World, node: ast.AST) -> bool:
    return any(name_of(part) in ("__name__", "__qualname__") for part in ast.walk(inference.origin(world, node)))


def _calls_by_name(change: Change, call: ast.Call, use: ast.AST) -> bool:
    """A call that takes the name of a method: an RPC, or `operator.methodcaller`."""
    is_first = call.args[:1] == [use] or getattr(parent(use), "arg", None) == "method"
    return is_first and bool(re.search(r"rpc|methodcaller|utility|execute_method", name_of(call)))


def _meets_upstream(change: Change, expression: ast.AST) -> bool:
    """Whether the callee, the table or the other side of a comparison belongs to upstream."""
    world = change.before
    if isinstance(expression, ast.Call):
        if any(
            isinstance(v, Function | Class) and is_upstream(v.node) for v in inference.infer(world, expression.func)
        ):
            return True
        return name_of(expression) in ("get", "pop") and _meets_upstream(
            change, getattr(expression.func, "value", None) or ast.Pass()
        )
    if isinstance(expression, ast.Attribute):
        found = members.any_member(world, inference.infer(world, expression.value), expression.attr)
        return found is not None and any(map(is_upstream, found.definitions))
    if isinstance(expression, ast.Name):
        return spelling.upstream_definition(world, expression) is not None
    is_operation = isinstance(expression, ast.Compare | ast.Subscript | ast.Assign)
    return is_operation and any(_meets_upstream(change, part) for part in ast.iter_child_nodes(expression))


def _has_alternative(change: Change, node: ast.AST) -> bool:
    """Whether the same statement, or the one beside it, also names something that only the later release has."""
    statement = statement_of(node)
    block: list[ast.AST] = [*block_of(statement)] or [statement]
    at = block.index(statement)
    nearby = [statement, *(step for step in block[max(0, at - 1) : at + 2] if isinstance(step, ast.Assign | ast.Expr))]
    return any(
        reference.holds(change.after) and not reference.holds(change.before)
        for step in nearby
        for other in ast.walk(step)
        for reference in _references(change, other)
    )
