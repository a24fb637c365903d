from vllm.v1.structured_output import StructuredOutputManager


class Lenient(StructuredOutputManager):
    def _create_grammar(self, request):
        return super()._create_grammar(request)
