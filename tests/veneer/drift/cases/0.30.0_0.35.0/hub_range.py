from setuptools import setup

setup(name="house-plugin", install_requires=["vllm>=0.30", "huggingface-hub>=1.31,<3"])
