import json

import pytest
from rendering import MODEL, REPO, digest, refusal, render
from support.programs import call, conda_prefix

pytestmark = pytest.mark.slow


def as_compose_reads(text, **env):
    program = conda_prefix("compose") / "bin/docker-compose"
    done = call(program, "--file", "-", "config", "--format", "json", input=text, env=env)
    assert not done.stderr
    return json.loads(done.stdout)["services"]


def test_compose_accepts_the_file_and_takes_the_token_from_its_environment(lock):
    text = render("compose", lock, "--memory", "64Gi")
    (service,) = as_compose_reads(text, HF_TOKEN="from the shell").values()
    assert (service["image"], service["command"][0]) == (f"{REPO}@{digest('0.35.0')}", MODEL)
    assert service["environment"]["HF_TOKEN"] == "from the shell"
    assert [(port["host_ip"], port["published"], port["target"]) for port in service["ports"]] == [
        ("127.0.0.1", "8000", 8000)
    ]
    assert (int(service["shm_size"]), int(service["mem_limit"])) == (16 * 2**30, 64 * 2**30)
    assert service["healthcheck"]["test"] == ["CMD", "python3", "-m", "gonka_poc", "probe"]
    assert service["healthcheck"]["start_period"] == "1h0m0s"
    assert (service["user"], service["read_only"], service["cap_drop"]) == ("2000:0", True, ["ALL"])


def test_replicas_share_neither_a_port_nor_a_gpu(lock):
    services = as_compose_reads(render("compose", lock, "--replicas", 2, "--gpus", 2, "--publish", "[::1]:5001"))
    found = {
        name: (
            service["ports"][0]["published"],
            service["deploy"]["resources"]["reservations"]["devices"][0]["device_ids"],
        )
        for name, service in services.items()
    }
    assert found == {"qwen-0": ("5001", ["0", "1"]), "qwen-1": ("5002", ["2", "3"])}


def test_a_local_model_is_mounted_read_only(lock):
    (service,) = as_compose_reads(render("compose", lock, "--model", "/srv/my models:v1", "--gpus", 0)).values()
    (mount,) = (volume for volume in service["volumes"] if volume["type"] == "bind")
    assert (mount["source"], mount["target"], mount["read_only"]) == ("/srv/my models:v1", "/srv/my models:v1", True)
    assert "deploy" not in service


def test_dollar_signs_are_not_expanded(lock):
    text = "$SECRET ${SECRET} $$ ${MISSING:?} $"
    file = render("compose", lock, "--model", f"/{text}", "--env", f"NOTE={text}", "--", "--chat-template", text)
    (service,) = as_compose_reads(file, SECRET="leaked").values()
    # `config` prints a Compose file, in which a dollar sign is written twice.
    found = [service["command"][-1], service["environment"]["NOTE"], service["volumes"][-1]["source"][1:]]
    assert [value.replace("$$", "$") for value in found] == [text] * 3


@pytest.mark.parametrize("address", ["8000", "localhost:8000", "127.0.0.1", "127.0.0.1:65535"])
def test_an_address_that_cannot_be_published_is_refused(lock, address):
    assert "--publish" in refusal("compose", lock, "--replicas", 2, "--publish", address)
