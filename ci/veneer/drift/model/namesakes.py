"""The last resort of inference: the upstream class after which a parameter or an extension is named."""

import ast
import re

from veneer.drift.model import members, moves
from veneer.drift.model.scopes import instance_writes, methods, self_attributes
from veneer.drift.model.syntax import class_of, function_of
from veneer.drift.model.values import Class, Instance, Values
from veneer.drift.model.world import World, remembered

_EXTENSION = re.compile(r"(\w+?)(?:Extension|Ext|Mixin)")


def of_parameter(world: World, parameter: ast.arg) -> Values:
    """`scheduler_output` is a `SchedulerOutput`, if nothing says otherwise. One word alone says too little."""
    if parameter.annotation is not None or "_" not in parameter.arg.strip("_"):
        return ()
    cls = _only_class(world, parameter.arg.title().replace("_", ""))
    return (Instance(cls),) if cls and not _fits_own_class(world, parameter) else ()


def _fits_own_class(world: World, parameter: ast.arg) -> bool:
    """Whether a class of the overlay's sets all the attributes that the function takes from the parameter."""
    nodes = ast.walk(function_of(parameter) or parameter)
    used = {n.attr for n in nodes if isinstance(n, ast.Attribute) and getattr(n.value, "id", "") == parameter.arg}
    mentions = world.overlay.mentions[min(used)] if used else ()
    classes = filter(None, set(map(class_of, mentions)) - {class_of(parameter)})
    return any(used <= instance_writes(cls).keys() and not members.is_tied(world, Class(cls)) for cls in classes)


def extended_by(world: World, cls: ast.ClassDef) -> list[ast.ClassDef]:
    """A `HouseWorkerExtension` without bases that uses members which it lacks is mixed into a `Worker` at run time."""
    stem = _EXTENSION.fullmatch(cls.name)
    if cls.bases or not stem:
        return []
    used = (node.attr for method in methods(cls) for node in self_attributes(method))
    if all(members.member(world, Instance(cls), name).found for name in used):
        return []
    endings = (stem[1][word.start() :] for word in re.finditer("[A-Z]", stem[1]))
    return [found for ending in endings if (found := _only_class(world, ending))][:1]


@remembered(on_cycle=None)
def _only_class(world: World, name: str) -> ast.ClassDef | None:
    homes = set() if name in world.overlay.defined else moves.definers(world, name)
    found = members.resolve(world, f"{homes.pop()}:{name}") if len(homes) == 1 else None
    return next((value.node for value in found or () if isinstance(value, Class)), None)
