import re


def gibibytes(line):
    found = re.search(r"Model loading took ([\d.]+) GiB memory", line)
    return found and float(found[1])
