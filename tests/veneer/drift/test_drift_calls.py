import pytest
from miniature import assert_as_marked, rows

CORE = """
    from contextlib import contextmanager
    from dataclasses import dataclass, field
    from typing import Literal, NamedTuple, TypedDict
    import pydantic, triton
    def grown(a<<||, b>>): ...
    def padded(a<<||, b=0>>): ...
    def swapped(<<a, b||b, a>>): ...
    def renamed(<<a||b>>: int): ...
    def named(a, <<||*, >>b): ...
    def retyped(size: <<int||list[int]>>): ...
    def swallowing(<<old=1, ||>>**rest): ...
    def defaulted(flag=<<True||False>>): ...
    def chosen(mode: Literal["a"<<, "b"||>>]): ...
    def outer(**options): return Options(**options)
    def serve(cache_config: dict | None = None): ...
    def pair() -> tuple[int, str<<||, bool>>]: ...
    def bare():
        return 1, 2<<||, 3>>
    def single() -> <<int||tuple[int, int]>>: ...
    def emptied() -> <<int||None>>: ...
    def record() -> "Record": ...
    <<||async >>def waited(): ...
    <<||@contextmanager>>
    def entered():
        <<pass||yield>>
    @triton.jit
    def kernel(x<<||, y>>): ...
    @dataclass
    class Options:
        size: int
        <<legacy: int = 0||>>
        derived: int = field(init=False)
    @dataclass
    class CacheConfig:
        kind: Literal["a"<<, "b"||>>] = "a"
        <<level: int = 0||>>
    class Record(NamedTuple):
        <<first: int
        second: int||second: int
        first: int>>
    class Body(pydantic.BaseModel):
        <<old||new>>: int = 0
    class Prompt(TypedDict):
        <<old||new>>: int
    def prompt() -> Prompt: ...
    <<class Made: ...||def Made(): ...>>
    """

CALLS = rows(
    CORE,
    "import dataclasses, functools\nfrom vllm import core",
    missing="core.grown(1)  # call-signature",
    optional="core.padded(1)",
    unknown_arguments="def f(*args): core.grown(*args)",
    known_arguments="args = (1,)\ncore.grown(*args)  # call-signature",
    swapped="core.swapped(1, 2)  # call-signature\ncore.swapped(a=1, b=2)",
    renamed="core.renamed(1)\ncore.renamed(a=1)  # call-signature",
    keyword_only="core.named(1, 2)  # call-signature\ncore.named(1, b=2)",
    retyped="core.retyped(3)  # call-signature",
    swallowed="core.swallowing(old=2)  # call-signature",
    default="core.defaulted()  # default-changed\ncore.defaulted(True)",
    choice="core.chosen('a')\ncore.chosen('b')  # call-signature",
    forwarded="core.outer(size=1)\ncore.outer(size=1, legacy=2)  # call-signature",
    built_up="options = dict(size=1)\noptions['legacy'] = 2\ncore.Options(**options)  # constructor-fields",
    partial="functools.partial(core.grown, 1)\nfunctools.partial(core.renamed, a=1)  # call-signature",
    replaced="dataclasses.replace(core.Options(1), legacy=1)  # constructor-fields",
    kernel="core.kernel[(1,)](1, num_warps=4)  # call-signature",
    model="core.Body(old=1)  # constructor-fields",
    typed_dict="core.Prompt(old=1)  # constructor-fields\ncore.prompt()['old']  # string-reference",
    positional_record="core.Record(1, 2)  # constructor-fields\ncore.Record(first=1, second=2)",
    settings="core.serve(cache_config={'kind': 'a'})\ncore.serve(cache_config={'level': 1})  # string-reference",
    setting_choice="core.serve(cache_config={'kind': 'b'})  # string-reference",
    retried="try:\n core.grown(1)\nexcept TypeError:\n core.grown(1, 2)",
    broadly_caught="try:\n core.grown(1)  # call-signature\nexcept Exception:\n pass",
    inspected="""
        import inspect
        extra = {"b": 2} if "b" in inspect.signature(core.grown).parameters else {}
        core.grown(1, **extra)
        if "legacy" in {field.name for field in dataclasses.fields(core.Options)}:
            core.Options(1, legacy=2)
        """,
    unpacked="a, b = core.pair()  # result-shape\na, *rest = core.pair()\ncore.pair()[0]",
    last_place="core.pair()[-1]  # result-shape",
    unannotated="result = core.bare()\na, b = result  # result-shape",
    reordered="a, b = core.record()  # result-shape\ncore.record().first",
    now_a_tuple="core.single()\nx = core.single() + 1  # result-shape",
    now_none="x = core.emptied()  # result-shape",
    now_async="core.waited()  # kind-changed",
    now_a_context="core.entered()  # kind-changed",
    now_a_function="core.Made()\nisinstance(1, core.Made)  # kind-changed",
)


@pytest.mark.parametrize(("upstream", "overlay"), CALLS)
def test_calls(miniature, upstream, overlay):
    assert_as_marked(miniature, upstream, overlay)
