from vllm.v1.worker.gpu import model_runner

stock = model_runner.dispatch_cg_and_sync_dp


def eager(*args, **kwargs):
    kwargs["need_eager"] = True
    return stock(*args, **kwargs)


model_runner.dispatch_cg_and_sync_dp = eager
