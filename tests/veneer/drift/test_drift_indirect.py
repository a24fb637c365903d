import pytest
from miniature import assert_as_marked, rows

CORE = """
    import functools
    from typing import Literal
    class Cache:
        size: int
        <<mode: str||>>
        kind: Literal["a"<<, "b"||>>]
        style: Literal["a", "<<b||c>>"]
    class Config:
        cache: Cache
    <<@functools.cache||>>
    def nodes(): ...
    @functools.<<cache||lru_cache>>
    def devices(): ...
    def load(path<<, legacy_mode=None||>>): ...
    def limit() -> <<tuple[int, int]||int>>: ...
    def plan() -> tuple[int, int<<||, int>>]: ...
    class Manager:
        <<def touch(self, keys, context): ...||pass>>
        <<def renew(self, keys): ...||>>
    def step(manager: Manager, other):
        <<manager.touch(1, 2)||other.touch(1)>>
        <<manager||other>>.renew(1)
        return plan()
    def start(parser):
        parser.add_argument("<<--old-flag||--new-flag>>")
        return "<<VLLM_OLD||VLLM_NEW>>"
    """

INDIRECT = rows(
    CORE,
    "import asyncio, operator, os\nfrom vllm import core",
    getter="""
        def f(config: core.Config):
            operator.attrgetter("cache.size")(config)
            operator.attrgetter("cache.mode")(config)  # attribute-removed
        """,
    uncached="core.devices.cache_clear()\ncore.nodes.cache_clear()  # attribute-removed",
    uncached_but_probed="if hasattr(core.nodes, 'cache_clear'):\n core.nodes.cache_clear()",
    in_a_thread="asyncio.to_thread(core.load, 1)\nasyncio.to_thread(core.load, 1, 2)  # call-signature",
    type_tested="def f():\n found = core.limit()\n return found[0] if isinstance(found, tuple) else found",
    key_taken_out="""
        options = {"legacy_mode": 1}
        if os.environ.get("NEW"):
            del options["legacy_mode"]
        core.load(1, **options)
        """,
    shortcut="""
        original = core.plan
        def plan():
            if os.environ.get("EARLY"):
                return 0, 0
            return original()
        core.plan = plan  # patch-signature
        """,
    namesake="class Ours(core.Manager):\n def touch(self, keys, context): ...  # override-orphaned",
    duck_typed="class Ours(core.Manager):\n def renew(self, keys): ...",
    variable_as_keyword="dict(os.environ, VLLM_OLD='1')  # string-reference",
    both_variables="dict(os.environ, VLLM_OLD='1', VLLM_NEW='1')",
    formatted_command="def f(m): return f'vllm serve {m} -v --old-flag={m}'  # string-reference",
    own_option="def f(parser):\n add = parser.add_argument\n add('--old-flag')",
    dropped_choice="def f(c: core.Cache):\n if c.kind == 'b': ...\n assert c.kind == 'b'  # string-reference",
    renamed_choice="def f(c: core.Cache): return c.style == 'b'  # string-reference",
    other_command="def f(m): return f'tool {m} -v --old-flag={m}'",
)


@pytest.mark.parametrize(("upstream", "overlay"), INDIRECT)
def test_indirect_uses(miniature, upstream, overlay):
    assert_as_marked(miniature, upstream, overlay)
