"""The Containerfile and the Kubernetes manifests agree with each other and with the program."""

import json
import re
import subprocess
from urllib.parse import urlsplit

import yaml
from conftest import ROOT
from serving import CHAT, HELLO, launch

FOLDER = ROOT / "deploy/kubernetes"
OBJECTS = {
    (item["kind"], item["metadata"]["name"]): item
    for name in yaml.safe_load((FOLDER / "kustomization.yaml").read_text())["resources"]
    for item in yaml.safe_load_all((FOLDER / name).read_text())
}
TEMPLATE = OBJECTS["Deployment", "brisk"]["spec"]["template"]
(CONTAINER,) = TEMPLATE["spec"]["containers"]
COMMAND, _, *FLAGS = CONTAINER["args"]
OPTIONS = dict(flag.partition("=")[::2] for flag in FLAGS)
PROBES = [CONTAINER[f"{kind}Probe"]["httpGet"] for kind in ("startup", "readiness", "liveness")]

IMAGE = dict(re.findall(r"^([A-Z]+) (.*)", (ROOT / "Containerfile").read_text(), re.MULTILINE))
VARIABLES = dict(setting.split("=") for setting in IMAGE["ENV"].split())
HEALTH = urlsplit(json.loads(IMAGE["HEALTHCHECK"].split(" CMD ")[1])[-1])

# What the picker reads of a model server.
GAUGES = [
    r"vllm:num_requests_waiting{.*}",
    r"vllm:num_requests_running{.*}",
    r"vllm:kv_cache_usage_perc{.*}",
    r'vllm:cache_config_info{block_size="\d+",num_gpu_blocks="\d+"}',
]


def test_a_replica_answers_its_probes_and_the_picker_without_the_key(brisk, tiny_model, tmp_path):
    key = tmp_path / "key"
    key.write_text("secret\n")
    flags = [flag.replace(OPTIONS["--api-key-file"], str(key)) for flag in FLAGS]
    variables = {name: value.replace("0.0.0.0", "127.0.0.2") for name, value in VARIABLES.items()}
    with launch([brisk, COMMAND, tiny_model, *flags, "--port=0"], env=variables) as server:
        assert server.host == "127.0.0.2"
        for path in {HEALTH.path, *(probe["path"] for probe in PROBES)}:
            assert server.ask(path)[0] == 200
        metrics = server.scrape()
        assert [gauge for gauge in GAUGES if not re.search(rf"\n{gauge} \d", metrics)] == []

        chat = {"messages": HELLO, "max_tokens": 1}
        assert server.ask(CHAT, chat)[0] == 401
        assert server.ask(CHAT, chat, {"Authorization": "Bearer secret"})[0] == 200


def test_the_pool_and_the_image_name_the_default_port(brisk):
    usage = subprocess.check_output([brisk, "serve", "--help"], text=True)
    port = int(re.search(r"--port N .*\[(\d+)\]", usage)[1])
    pool = OBJECTS["InferencePool", "brisk"]["spec"]
    assert int(IMAGE["EXPOSE"]) == HEALTH.port == port
    assert CONTAINER["ports"] == [{"name": "http", "containerPort": port}]
    assert {probe["port"] for probe in PROBES} == {"http"}
    assert pool["targetPorts"] == [{"number": port}]
    assert pool["selector"]["matchLabels"] == TEMPLATE["metadata"]["labels"]


def test_a_pod_has_its_folders_and_time_to_drain():
    mounts = {mount["name"]: mount["mountPath"] for mount in CONTAINER["volumeMounts"]}
    assert mounts["models"] == IMAGE["VOLUME"] == VARIABLES["HF_HOME"]
    assert OPTIONS["--api-key-file"] == mounts["key"] + "/key"
    seconds = CONTAINER["lifecycle"]["preStop"]["sleep"]["seconds"] + int(
        OPTIONS["--drain-timeout"]
    )
    assert seconds < TEMPLATE["spec"]["terminationGracePeriodSeconds"]
