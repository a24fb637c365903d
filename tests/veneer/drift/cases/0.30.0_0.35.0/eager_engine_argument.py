from vllm import LLM, SamplingParams


def answer(model, prompt):
    llm = LLM(model=model, enforce_eager=True, max_model_len=512, max_num_seqs=4)
    outputs = llm.generate([prompt], SamplingParams(temperature=0, max_tokens=8))
    return outputs[0].outputs[0].text
