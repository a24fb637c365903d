import pytest
from packaging.specifiers import SpecifierSet

from veneer.drift import check
from veneer.drift.rules.requirements import overlap


def found(miniature, files):
    before = miniature.release("1.0.0", "", ["Some_Lib>=1", "pinned==1.0", "dropped", "extra==1; extra == 'x'"])
    later = ["some-lib>=2", "pinned==1.0.post1", "extra==2; extra == 'x'", "mac==2; sys_platform == 'darwin'"]
    report = check(miniature.overlay(files), before, miniature.release("2.0.0", "", later))
    return [(finding.line, finding.symbol) for finding in report.findings]


@pytest.mark.parametrize(
    ("name", "text", "line"),
    [
        ("pyproject.toml", '[project]\ndependencies = [\n "vllm",\n "some.lib<2",\n]', 4),
        ("pyproject.toml", '[project.optional-dependencies]\nfast = ["some.lib<2"]', 2),
        ("requirements/cuda.txt", "-r other.txt\n# a comment\nsome.lib<2  # why\n", 3),
        ("setup.cfg", "[options]\ninstall_requires =\n  some.lib<2", 3),
        ("setup.py", "COMMON = ['some.lib<2']\nsetup(install_requires=['vllm'] + COMMON)", 1),
    ],
)
def test_each_place_that_states_requirements_is_read(miniature, name, text, line):
    assert found(miniature, {name: text}) == [(line, "dist:some.lib")]


@pytest.mark.parametrize(
    ("requirement", "breaks"),
    [
        ("vllm>=1,<2", True),
        ("vllm>=1", False),
        ("pinned==1.0", True),
        ("pinned==1.0.*", False),
        ("some-lib>1.5,<2.0.1", False),
        ("some-lib<1", False),
        ("some-lib<2; sys_platform == 'win32'", False),
        ("extra==1", False),
        ("mac==1", False),
    ],
)
def test_a_range_breaks_only_if_it_overlapped_and_no_longer_does(miniature, requirement, breaks):
    assert bool(found(miniature, {"requirements.txt": requirement})) == breaks


def test_an_import_of_what_vllm_no_longer_brings(miniature):
    assert found(miniature, {"plugin.py": "import dropped"}) == [(1, "dist:dropped")]
    assert found(miniature, {"plugin.py": "import dropped", "requirements.txt": "dropped"}) == []


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [(">1.2", "<1.2.1", True), ("!=1.*", ">=1,<3", True), ("~=1.4", ">=2", False), (">=2", "<2", False)],
)
def test_overlap(first, second, expected):
    assert overlap(SpecifierSet(first), SpecifierSet(second)) == expected
