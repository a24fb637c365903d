"""A consumer's lock and schema, with the fields and constraints of those in kaitakuai/mlnode-foundry."""

import re
from collections import namedtuple

Layout = namedtuple("Layout", "block images")
LAYOUTS = {"stage2": Layout("stage1", "vllm"), "stage3": Layout("stage2", "vllm(-poc)?")}

SCHEMA = """\
package tools

#Source: {{repo: =~"^[^/]+/[^/]+$", commit: =~"^[0-9a-f]{{40}}$", mlnode_version: string}}
#Product: {{package: "ghcr.io/kaitakuai/mlnode-base", tag: =~"^[0-9.]+-vllm[0-9.]+-k[0-9]+$"}}
#{definition}: {{
    image: =~"^ghcr[.]io/kaitakuai/{images}$"
    tag: string & !="latest"
    digest: =~"^sha256:[0-9a-f]{{64}}$"
    cuda: =~"^[0-9]+[.][0-9]+$"
}}
upstream: #Source
{block}: #{definition}
{product}: #Product
patches: [...string]
"""
LOCK = """\
package tools

upstream: {{repo: "gonka-ai/gonka", commit: "f3b3893687d8a13a078955fad07879ea2b0ce2d0", mlnode_version: "0.2.13"}}
{rendered}
{product}: {{package: "ghcr.io/kaitakuai/mlnode-base", tag: "0.2.13-vllm0.35.0-k1"}}
patches: []
"""


def write_foundry_files(folder, layout, rendered):
    block, images = LAYOUTS[layout]
    lock, schema = folder / f"{layout}.lock.cue", folder / f"{layout}.lock.schema.cue"
    lock.write_text(LOCK.format(rendered=rendered, product=layout))
    schema.write_text(SCHEMA.format(block=block, definition=block.capitalize(), images=images, product=layout))
    return lock, schema


def admit(schema, definition, line):
    """Replace the `image` line of a definition."""
    edited, count = re.subn(rf"({definition}: {{\s+)image: .*", lambda found: found[1] + line, schema.read_text())
    assert count == 1
    schema.write_text(edited)
