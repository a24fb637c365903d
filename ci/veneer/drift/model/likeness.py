"""Whether a type or a parameter of one release still means the same in the other."""

import ast

from veneer.drift.model import annotations, inference, members
from veneer.drift.model.binding import Parameter, Signature
from veneer.drift.model.syntax import qualified
from veneer.drift.model.values import NONE, Collection, Foreign, Instance, Value, Values
from veneer.drift.model.world import World

_FAMILIES = {
    **dict.fromkeys(("builtins.int", "builtins.float", "builtins.bool"), "a number"),
    **dict.fromkeys(("numpy.ndarray", "numpy.typing.NDArray"), "an array"),
    **dict.fromkeys(("torch.Stream", "torch.cuda.Stream"), "a stream"),
    "builtins.str": "a string",
    "builtins.bytes": "bytes",
    "torch.Tensor": "a tensor",
    "torch.dtype": "a dtype",
    "torch.device": "a device",
}


def family(world: World, value: Value) -> str | None:
    """A coarse name for a type, such that values of two families cannot stand in for each other."""
    if inference.places(world, value):
        return "a tuple"
    if isinstance(value, Collection):
        return f"a {value.kind}"
    if isinstance(value, Instance):
        plain = members.all_foreign_bases(world, value.node) <= {
            "ABC",
            "Generic",
            "Module",
            "Struct",
            "BaseModel",
            "Enum",
        }
        return f"a {value.node.name}" if plain else None
    return _FAMILIES.get(value.name) if isinstance(value, Foreign) else None


def spell(world: World, values: Values) -> str:
    return " or ".join(dict.fromkeys(family(world, value) or "None" for value in values))


def are_objects(values: Values) -> bool:
    return all(isinstance(value, Instance) or value == NONE for value in values)


def are_unlike(before: World, old: Values, after: World, new: Values) -> bool:
    """Whether nothing of the old type can pass for the new one."""
    pairs = [(a, b) for a in old if a != NONE for b in new if b != NONE]
    return bool(pairs) and all(_differ(before, a, after, b) for a, b in pairs)


def _differ(before: World, old: Value, after: World, new: Value) -> bool:
    families = {family(before, old), family(after, new)}
    if None in families or len(families) == 1 or families == {"a tuple", "a sequence"}:
        return False
    if isinstance(old, Instance) and isinstance(new, Instance):
        survivors = [
            value.node for value in members.resolve(after, qualified(old.node)) or () if hasattr(value, "node")
        ]
        return any(
            isinstance(cls, ast.ClassDef)
            and not set(members.lineage(after, cls)) & set(members.lineage(after, new.node))
            for cls in survivors
        )
    return True


def read_alike(old: ast.AST | None, new: ast.AST | None) -> bool:
    """Whether two annotations are spelled the same, which spares parsing the modules that they name."""
    return old is not None and new is not None and ast.dump(old) == ast.dump(new)


def changed_type(before: World, old: Parameter, after: World, new: Parameter, *, objects: bool = True) -> str | None:
    """How a parameter's type has changed. Without `objects`, one class in place of another does not count."""
    if read_alike(old.annotation, new.annotation):
        return None
    was, now = annotations.promised(before, old.annotation), annotations.promised(after, new.annotation)
    if not objects and are_objects(was + now):
        return None
    return f"{spell(after, now)}, not {spell(before, was)}" if are_unlike(before, was, after, now) else None


def shifted_place(before: World, old: Signature, after: World, new: Signature, at: int) -> tuple[str, str] | None:
    """The two names of a place that now holds another parameter; a mere new name is no shift."""
    if at >= min(len(old.places), len(new.places)) or (was := old.places[at]).name == (now := new.places[at]).name:
        return None
    if was.name in new.names or now.name in old.names or changed_type(before, was, after, now):
        return was.name, now.name
    return None
