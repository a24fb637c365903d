"""The overlay as it stands on one release. Every question about meaning is asked of a world."""

import ast
import functools
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from veneer.drift.model.overlay import Overlay
from veneer.drift.model.release import Release
from veneer.drift.model.syntax import Source, in_vllm
from veneer.drift.model.values import Values

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class World:
    def __init__(self, overlay: Overlay, release: Release) -> None:
        self.overlay = overlay
        self.release = release
        self.peers: list[World] = []
        self.memo: dict[tuple[object, ...], object] = {}
        self.patch_parameters: dict[ast.AST, Values | ast.arg] = {}  # a value, or upstream's own parameter

    def source(self, module: str) -> Source | None:
        return self.overlay.source(module) or self.release.source(module)

    def has_module(self, module: str) -> bool:
        return (in_vllm(module) and self.release.has_module(module)) or self.overlay.has_module(module)


def remembered(
    on_cycle: Any,
) -> Callable[[Callable[Concatenate[World, Arguments], Result]], Callable[Concatenate[World, Arguments], Result]]:
    """Answer each question once for each world. A question that leads back to itself gets `on_cycle`."""

    def decorate(ask: Callable[Concatenate[World, Arguments], Result]) -> Any:
        @functools.wraps(ask)
        def answer(world: World, /, *arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
            key = (ask, *arguments, *options.items())
            if key not in world.memo:
                world.memo[key] = on_cycle
                world.memo[key] = ask(world, *arguments, **options)
            return cast(Result, world.memo[key])

        return answer

    return decorate
