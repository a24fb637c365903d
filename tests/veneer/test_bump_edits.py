"""The edits that a bump makes to a project's files."""

import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.requirements import Requirement

from veneer.errors import VeneerError
from veneer.follow import toml_edits
from veneer.follow.declarations import list_release, widened
from veneer.follow.files import Edits
from veneer.follow.targets import base_for
from veneer.release.config import Target, load_config

PATCHES = """\
# Ours.
format = 1
releases = ["0.30.0", "0.35.0"]  # tested

# For the old one.
[[patch]]
target = "vllm.a:old"
kind = "use"
reason = "r"
releases = ["0.30.0"]

# For the new one.
[[patch]]
target = "vllm.a:new"
kind = "use"
reason = "r"
releases = ["0.35.0"]
"""
VERSIONS = st.builds("0.{}.{}".format, st.integers(8, 12), st.integers(0, 2))


@pytest.mark.parametrize(
    ("old", "release", "kept", "new"),
    [
        ("vllm >= 0.30.0, < 0.36", "0.33.0", ["0.30.0"], "vllm >= 0.30.0, < 0.36"),
        ("vllm>=0.30.0,<0.36", "0.29.0", ["0.30.0"], "vllm>=0.29.0,<0.36"),
        ("vllm[audio]<0.36; python_version<'4'", "0.36.0rc1", [], "vllm[audio]<0.37; python_version<'4'"),
        ("vllm==0.30.0", "0.31.0", [], "vllm==0.31.0"),
        ("vllm==0.30.*", "0.31.0", [], "vllm==0.31.*"),
        ("vllm~=0.30.0", "0.31.0", ["0.30.0"], "vllm>=0.30.0,<0.32"),
    ],
)
def test_a_requirement_is_widened_no_further_than_needed(old, release, kept, new):
    assert widened(old, release, kept) == new


@given(st.sampled_from(["==", "~=", ">=", "<=", "<", ">"]), VERSIONS, VERSIONS, st.lists(VERSIONS))
def test_a_widened_requirement_admits_the_release_and_all_kept_ones(operator, bound, release, others):
    old = f"vllm{operator}{bound}"
    kept = [version for version in others if version in Requirement(old).specifier]
    assert all(version in Requirement(widened(old, release, kept)).specifier for version in (release, *kept))


def test_a_release_that_the_overlay_rules_out_is_refused():
    with pytest.raises(VeneerError, match="rules out"):
        widened("vllm!=0.31.0", "0.31.0", [])


@pytest.mark.parametrize(
    ("release", "like", "dropped", "expected"),
    [
        ("0.33.0", "0.30.0", [], PATCHES.replace('["0.30.0"', '["0.30.0", "0.33.0"')),
        ("0.36.0", "0.36.0", [], PATCHES.replace('"0.35.0"]', '"0.35.0", "0.36.0"]')),
        ("0.35.0", "0.30.0", [], PATCHES),
        ("0.31.0", "0.30.0", ["0.30.0"], PATCHES.replace("0.30.0", "0.31.0")),
        (None, "", ["0.30.0"], "\n\n".join(PATCHES.replace('"0.30.0", ', "").split("\n\n")[::2])),
    ],
)
def test_a_release_gets_the_patches_of_its_model(tmp_path, release, like, dropped, expected):
    edits, file = Edits(), tmp_path / "vllm-patches.toml"
    file.write_text(PATCHES)
    removed = list(list_release(edits, tmp_path, release, like, dropped))
    edits.save()
    assert file.read_text() == expected and removed == ([] if release else ["vllm.a:old"])


@given(st.lists(st.sampled_from(["", "\n", "# note\n", "\n# [note]\n", "\n\n"]), min_size=1, max_size=4), st.data())
def test_a_table_goes_in_and_out_at_any_place(tmp_path_factory, gaps, data):
    edits, file = Edits(), tmp_path_factory.getbasetemp() / "tables.toml"
    text = "".join(f"{gap}[[ t ]] # n{n}\nn = [\n  {n},\n]\n" for n, gap in enumerate(gaps)) + "[last]\nx = 1"
    file.write_text(text)
    expected, index = tomllib.loads(text), data.draw(st.integers(0, len(gaps)))
    toml_edits.insert_table(edits, file, "t", index, {"n": 'a"\n'})
    tables = [*expected["t"][:index], {"n": 'a"\n'}, *expected["t"][index:]]
    assert toml_edits.read(edits, file) == expected | {"t": tables}
    assert edits.read(file).count(b"#") == text.count("#")
    toml_edits.remove_table(edits, file, "t", index)
    assert toml_edits.read(edits, file) == expected


def test_a_file_that_someone_changed_meanwhile_is_not_overwritten(tmp_path):
    edits, file = Edits(), tmp_path / "file"
    file.write_text("old")
    edits.write(file, b"ours")
    file.write_text("theirs")
    with pytest.raises(VeneerError, match="was changed"):
        edits.check_unchanged()


def test_the_new_base_has_the_new_release_in_its_tag_alone():
    base = f"example.invalid/0.3.0/vllm:v0.3.0-cu10.3.0@sha256:{'1' * 64}"
    assert base_for(Target(vllm="0.3.0", base=base), "0.4.0") == "example.invalid/0.3.0/vllm:v0.4.0-cu10.3.0"
    with pytest.raises(VeneerError, match="--base"):
        base_for(Target(vllm="0.3.0", base="example.invalid/vllm:latest"), "0.4.0")


@pytest.mark.parametrize(
    ("command", "writes"), [('"make pins"', '["a"]'), ("[]", '["a"]'), ('["a"]', '["/etc/*"]'), ('["a"]', '["a/**"]')]
)
def test_a_malformed_bump_table_is_refused(tmp_path, command, writes):
    (tmp_path / "veneer.toml").write_text(f"[bump]\ncommand = {command}\nwrites = {writes}\n")
    with pytest.raises(VeneerError, match=r"bump\.(command|writes)"):
        load_config(tmp_path / "veneer.toml")
