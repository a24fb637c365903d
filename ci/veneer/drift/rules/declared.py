"""The targets of declared patches. Their handlers are checked as any other patch is."""

from collections.abc import Iterator

from veneer.drift.change import Change
from veneer.drift.findings import Finding
from veneer.drift.model import installers, members, moves
from veneer.drift.model.overlay import DeclaredPatch
from veneer.drift.model.syntax import in_vllm
from veneer.drift.model.values import Member
from veneer.drift.model.world import World


def check(change: Change) -> Iterator[Finding]:
    for declared in filter(change.runs, change.overlay.patches):
        patch = declared.patch
        if patch.handler and members.resolve(change.after, patch.handler) is None:
            change.not_analysed(declared, f"the handler {patch.handler} was not found in the overlay")
        if not in_vllm(declared.target):
            change.not_analysed(declared, f"{patch.target} is not a part of vLLM")
            continue
        holder = patch.target[: max(patch.target.rfind("."), patch.target.rfind(":"))]
        found = _target(change.after, declared)
        if members.resolve(change.after, holder) is None or (found and not found.found and patch.kind != "add"):
            message = f"{change.release} has no {patch.target}, which is declared as a patch's target ({patch.kind})."
            moved = moves.moved_path(change.before, change.after, patch.target)
            yield change.lost(declared, declared.target, "patch-target", message, moved)
        elif found is None:
            change.not_analysed(declared, f"what {holder} is could not be inferred")
        elif found.found and patch.kind == "add":
            message = f"{patch.target} is to be added, and {change.release} already has it."
            yield change.finding(declared, declared.target, "patch-target", message, before="absent", after="present")


def _target(world: World, declared: DeclaredPatch) -> Member | None:
    return members.any_member(world, *installers.holder_of(world, declared.patch.target))
