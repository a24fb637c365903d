import sys
import types

from vllm.v1.worker import ubatching

stand_in = types.ModuleType("vllm.v1.worker.ubatching")
stand_in.dbo_enabled = lambda *args: False
stand_in.dbo_current_ubatch_id = ubatching.dbo_current_ubatch_id
sys.modules["vllm.v1.worker.ubatching"] = stand_in
