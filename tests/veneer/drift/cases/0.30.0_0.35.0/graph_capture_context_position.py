from vllm.distributed.parallel_state import GraphCaptureContext, graph_capture


def capture(device, stream, run):
    with graph_capture(device, GraphCaptureContext(stream)):
        run()
