from vllm.v1.outputs import AsyncModelRunnerOutput


class Ready(AsyncModelRunnerOutput):
    def __init__(self, output):
        self.output = output

    def get_output(self):
        return self.output

    def get_kv_connector_output(self):
        return self.output.kv_connector_output
