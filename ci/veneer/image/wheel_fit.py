"""Whether wheels may go on a base."""

from collections.abc import Sequence

from packaging.specifiers import SpecifierSet

from veneer.errors import CheckFailed
from veneer.image.facts import BaseFacts
from veneer.image.inventory import Inventory
from veneer.image.requirements import Unmet, admits_python, unmet_requirements
from veneer.image.wheel import Wheel, glibc_of, preference


def wrong_wheel(name: str, facts: BaseFacts, inventory: Inventory) -> CheckFailed:
    glibc = glibc_of(inventory)
    has = f"Python {facts.python_version} on {facts.platform}" + (f" with glibc {glibc[0]}.{glibc[1]}" if glibc else "")
    return CheckFailed(f"{name} is for another Python or platform: the base has {has}.", "Name the wheel for that.")


def check_name(file: str, facts: BaseFacts, inventory: Inventory) -> None:
    if preference(file, facts, inventory) is None:
        raise wrong_wheel(file, facts, inventory)


def check_python(wheel: Wheel, facts: BaseFacts, inventory: Inventory) -> None:
    required = SpecifierSet(wheel.metadata.get("Requires-Python", ""))
    if not admits_python(required, facts):
        raise wrong_wheel(f"{wheel.pin.file}, which requires Python {required},", facts, inventory)


def what_must_move(wheels: Sequence[Wheel], facts: BaseFacts, inventory: Inventory) -> tuple[list[str], list[str]]:
    """What the wheels newly leave unmet; and their requirements that the base did not meet before them either."""
    new = {wheel.distribution.name: wheel.distribution for wheel in wheels}
    before = unmet_requirements(inventory.visible, facts)
    lacking = {item.name for item in before if not item.installed}
    tolerated = {(item.needed_by, item.name, item.specifier, item.installed) for item in before}
    problems, inherited = [], []
    for item in unmet_requirements(inventory.visible | new, facts):
        was_so = (item.needed_by, item.name, item.specifier, item.installed) in tolerated
        if not (was_so or (not item.installed and item.name in lacking)):
            problems.append(_described(item, is_pinned=item.name in new, by_pinned=item.needed_by in new))
        elif item.needed_by in new:
            inherited.append(item.name + item.specifier)
    return problems, list(dict.fromkeys(inherited))


def _described(item: Unmet, *, is_pinned: bool, by_pinned: bool) -> str:
    wanted, owner = item.name + item.specifier, f"{item.needed_by} {item.needed_by_version}"
    has = f"{'the wheel is' if is_pinned else 'the base has'} {item.installed or 'none'}"
    if item.is_companion:
        return f"{wanted}, to go with {item.needed_by} ({has})"
    if is_pinned and not by_pinned:
        return f"{item.needed_by}, since {owner} requires {wanted} ({has})"
    return f"{wanted}, for {owner} ({has})"
