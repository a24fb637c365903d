from setuptools import setup

REQUIRES = ["vllm", "torch~=2.13.0"]

setup(name="house-plugin", install_requires=REQUIRES)
