from vllm.entrypoints import chat_utils


def conversation(messages, config):
    return chat_utils.parse_chat_messages(messages, config, "string")
