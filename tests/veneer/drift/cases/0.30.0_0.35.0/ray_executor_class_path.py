PACKAGE = "vllm.v1.executor"


def engine_options(model):
    return {"model": model, "distributed_executor_backend": f"{PACKAGE}.ray_executor.RayDistributedExecutor"}
