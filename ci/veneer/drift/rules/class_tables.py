"""Tables whose keys are the names of upstream's classes, such as one with an entry for each architecture."""

import ast
import re
from collections.abc import Iterator
from dataclasses import replace

from veneer.drift.change import Change
from veneer.drift.findings import Finding
from veneer.drift.model import spelling
from veneer.drift.model.syntax import string

_CLASS_NAME = re.compile(r"[A-Z]\w*[a-z0-9][A-Z]\w*")


def check(change: Change) -> Iterator[Finding]:
    for table in change.nodes(ast.Dict):
        keys = {name: key for key in table.keys if key and _CLASS_NAME.fullmatch(name := string(key) or "")}
        names = keys.keys() - change.overlay.defined
        if len(names) < 2 or len(keys) < len(table.keys):
            continue
        had, has = ({n for n in names if spelling.has_name(world, n)} for world in (change.before, change.after))
        is_for_both = bool(has - had)
        for name in had - has if len(had) > 1 and not is_for_both and change.runs(table) else ():
            message = f"{change.release} has no {name}, so this entry never matches. Has the class another name there?"
            yield replace(change.lost(keys[name], name, "string-reference", message), severity="review")
