def configure(vllm_config: "VllmConfig"):
    vllm_config.parallel_config.sd_worker_cls = "house.Drafter"


from vllm.config import VllmConfig
