import argparse

parser = argparse.ArgumentParser()
parser.add_argument("--dataset")
COMMAND = ["vllm", "serve", "--max-model-len", "512", "--no-enable-prefix-caching"]
