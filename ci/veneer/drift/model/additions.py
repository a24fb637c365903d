"""Members that the overlay itself puts on upstream's modules and classes."""

import ast

from veneer.drift.model import inference, members
from veneer.drift.model.scopes import is_written
from veneer.drift.model.values import Class, Module, Owner
from veneer.drift.model.world import World


def writes(world: World, owner: Owner, name: str) -> list[ast.Attribute]:
    """The assignments by which `owner` would come to have `name`."""
    mentions = world.overlay.mentions.get(name, ())
    written = [node for node in mentions if isinstance(node, ast.Attribute) and is_written(node)]
    if not written:
        return []
    holders = [owner] if isinstance(owner, Module) else [Class(cls) for cls in members.lineage(world, owner.node)]
    return [node for node in written if any(value in holders for value in inference.infer(world, node.value))]


def under_own_name(world: World, owner: Owner, name: str) -> list[ast.Attribute]:
    """Those that patch nothing, as no release knows the name: a saved original, for one."""
    found = writes(world, owner, name)
    return [] if found and any(w.release.words.modules_with(name) for w in (world, *world.peers)) else found
