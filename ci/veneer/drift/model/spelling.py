"""Whether a release still spells a name or a text anywhere."""

import ast
import re

from veneer.drift.model import flow, inference, members
from veneer.drift.model.syntax import is_upstream, parent, string
from veneer.drift.model.words import words_of
from veneer.drift.model.world import World, remembered

_MOST_FILES = 60


@remembered(on_cycle=False)
def _matches(world: World, words: str, pattern: str) -> bool:
    return any(world.release.search(words, pattern))


def has_literal(world: World, text: str) -> bool:
    return _matches(world, text, rf"""["']{re.escape(text)}["']""")


def has_tag(world: World, text: str) -> bool:
    """A route, a metric, or an operator in its namespace."""
    if "::" in text:
        return has_literal(world, text.partition("::")[2])
    return has_literal(world, text) or has_literal(world, re.sub(r"_(total|count|sum|bucket)$", "", text))


def is_group(world: World, text: str) -> bool:
    """A dotted name that is no object, such as a group of entry points."""
    return text.count(".") == 1 and has_literal(world, text)


def has_class(world: World, name: str) -> bool:
    return _matches(world, name, rf"class {name}\b")


def has_method(world: World, name: str) -> bool:
    return _matches(world, name, rf"def {name}\(")


def has_name(world: World, name: str) -> bool:
    return _matches(world, name, rf"""["']{name}["']|(?:class|def) {name}\b|^\s+(?:self\.)?{name}(?::| =)""")


def has_option(world: World, option: str) -> bool:
    """An option is added by name, or made from a field by a module that builds a parser."""
    name = option.removeprefix("--").replace("_", "-")
    spellings = {name, name.removeprefix("no-")}
    return any(
        _matches(world, spelled, rf"""(?:add_argument\(\s*(?:["']-[\w-]+["'],\s*)*)["']--{spelled}["']""")
        or _matches(world, f"add_argument {(field := spelled.replace('-', '_'))}", rf"^    {field}: ")
        for spelled in spellings
    )


@remembered(on_cycle=False)
def has_text(world: World, text: str) -> bool:
    """Whether a string of the release, as the parser joins it, holds `text`."""
    words = [word.decode() for word in words_of(text.encode(errors="replace"))]
    whole = words[1:-1] or [word for word in words if world.release.words.modules_with(word)]
    modules = world.release.words.modules_with(" ".join(whole))
    modules = [module for module in modules if all(word in world.release.text(module) for word in words)]
    likeliest = sorted(modules, key=lambda module: text not in world.release.text(module))[:_MOST_FILES]
    return any(
        text in (string(node) or "") and not isinstance(parent(node), ast.Expr)
        for source in filter(None, map(world.release.source, likeliest))
        for node in source.all(ast.Constant)
    )


def upstream_definition(world: World, node: ast.AST) -> ast.AST | None:
    """The upstream binding that a name or an attribute leads to, through any imports."""
    definitions: tuple[ast.AST, ...] = ()
    if isinstance(node, ast.Name):
        definitions = flow.definitions_of(world, node)
    elif isinstance(node, ast.Attribute):
        found = members.any_member(world, inference.infer(world, node.value), node.attr)
        definitions = found.definitions if found else ()
    return next(filter(is_upstream, members.through_imports(world, definitions)), None)
