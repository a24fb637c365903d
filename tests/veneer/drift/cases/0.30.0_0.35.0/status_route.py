import requests


def status(base):
    return requests.get(f"{base}/fault_tolerance/status").json()
