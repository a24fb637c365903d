import re

LOADING = re.compile(r"Starting to load model (\S+)\.\.\.")


def model_name(line):
    found = LOADING.search(line)
    return found and found[1]
