import json
import re

import pytest
from foundry_files import LAYOUTS, admit, write_foundry_files
from rendering import REPO, digest, locked, refusal, render, write_lock
from support.programs import tool


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_consumers_files_pass_cue_vet_after_the_one_edit(lock, tmp_path, layout, caplog):
    caplog.set_level("INFO")
    pins, schema = write_foundry_files(tmp_path, layout, render("foundry", lock, "--layout", layout))
    block = LAYOUTS[layout].block
    assert f"{block}.image: invalid value" in tool("cue", "vet", "-c", pins, schema, status=1).stderr

    definition, line = re.search(r"in (#\w+), write (.*)", caplog.text).groups()
    admit(schema, definition, line)
    tool("cue", "vet", "-c", pins, schema)
    exported = json.loads(tool("cue", "export", pins).stdout)[block]
    assert exported == {"image": REPO, "tag": "0.35.0-poc", "digest": digest("0.35.0"), "cuda": "13.2"}


def test_renovate_finds_image_tag_and_digest_on_lines_that_follow_one_another(lock):
    lines = [line.split() for line in render("foundry", lock, "--target", "0.30.0").splitlines()]
    assert lines[:4] == [
        ["stage2:", "{"],
        ["image:", f'"{REPO}"'],
        ["tag:", '"0.30.0-poc"'],
        ["digest:", f'"{digest("0.30.0")}"'],
    ]


def test_cue_fmt_leaves_the_block_alone(lock):
    block = render("foundry", lock)
    assert tool("cue", "fmt", "-", input=block).stdout == block


def test_the_foundry_can_cut_vllms_version_from_a_variants_tag(tmp_path):
    block = render("foundry", write_lock(tmp_path, locked("0.30.0-cu129")))
    assert re.search(r'tag: +"(.*?)-poc', block)[1] == "0.30.0"


def test_cuda_is_never_guessed_or_contradicted(lock, tmp_path):
    without = write_lock(tmp_path, locked("0.35.0", cuda=None))
    assert "declares no CUDA version" in refusal("foundry", without)
    assert '"12.9"' in render("foundry", without, "--cuda", "12.9")
    assert "not a CUDA version" in refusal("foundry", without, "--cuda", '13.0"\nx: "')
    assert "has CUDA 13.2, not 12.9" in refusal("foundry", lock, "--cuda", "12.9")


def test_a_trial_cannot_be_pinned(tmp_path):
    assert "has no tag" in refusal("foundry", write_lock(tmp_path, locked("0.36.0", trial=True)))
