"""The chart, on a real API server with no nodes, and its pods' commands as plain processes."""

import base64
import json
import secrets
import shutil
import sys
from contextlib import ExitStack

import grpc
import pytest
import yaml
from grpc_health.v1 import health_pb2, health_pb2_grpc

from tests.harness import Cli, free_port, wait_until
from tests.harness.paths import ROOT
from tests.packaging.commands import CHART, SELF_SIGNED, require, run, serving

IMAGE = "image.repository=neutrond"
SECURE = "auth.tokensSecret=tokens,tls.secret=tls,tls.requireClientCertificates=true"
VARIANTS = {
    "tokens": "auth.tokensSecret=tokens",
    "secure": f"{SECURE},autoscaling.enabled=true,autoscaling.queuedJobs=4,"
    "redis.urlSecret=mine,redis.tlsSecret=ours,redis.clientCertificate=true,monitoring.dashboard=true",
    "bare": "auth.insecure=true,redis.bundled=false,disruptionBudget.enabled=false,cacheVolume.ephemeral"
    ".volumeClaimTemplate.spec.accessModes={ReadWriteOnce},cacheVolume.ephemeral.volumeClaimTemplate.spec.resources"
    ".requests.storage=5Gi",
}


@pytest.fixture(autouse=True)
def _helm():
    require("helm")


def render(values):
    documents = yaml.safe_load_all(run("helm", "template", "neutrond", CHART, "--set", f"{IMAGE},{values}"))
    return {(item["kind"], item["metadata"]["name"]): item for item in documents if item}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """The environment for helm and kubectl. Its namespace warns of pods that are not "restricted"."""
    require("etcd", "kube-apiserver", "kubectl")
    folder = tmp_path_factory.mktemp("cluster")
    run(*SELF_SIGNED.split(), cwd=folder)
    key, certificate, token, port = folder / "tls.key", folder / "tls.crt", secrets.token_hex(), free_port()
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    etcd = {
        "data-dir": folder / "etcd",
        "listen-client-urls": clients,
        "advertise-client-urls": clients,
        "listen-peer-urls": peers,
        "initial-advertise-peer-urls": peers,
        "initial-cluster": f"default={peers}",
    }
    api = {
        "etcd-servers": clients,
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "endpoint-reconciler-type": "none",
        "secure-port": port,
        "tls-cert-file": certificate,
        "tls-private-key-file": key,
        "token-auth-file": folder / "tokens.csv",
        "service-account-issuer": "tests",
        "service-account-key-file": certificate,
        "service-account-signing-key-file": key,
        "service-cluster-ip-range": "10.96.0.0/24",
    }
    environment = {"KUBECONFIG": str(folder / "config"), "HOME": str(folder)}
    for words in (
        f"set-cluster test --server https://127.0.0.1:{port} --certificate-authority {certificate}",
        f"set-credentials admin --token {token}",
        "set-context test --cluster test --user admin",
        "use-context test",
    ):
        run("kubectl", "config", *words.split(), env=environment)

    def label_namespace():
        try:
            return run(
                "kubectl",
                "label",
                "namespace",
                "default",
                "pod-security.kubernetes.io/warn=restricted",
                env=environment,
            )
        except AssertionError:
            return False

    with ExitStack() as stack:
        for program, flags in (("etcd", etcd), ("kube-apiserver", api)):
            stack.enter_context(
                serving(program, *(f"--{k}={v}" for k, v in flags.items()), log=folder / f"{program}.log")
            )
        wait_until(label_namespace, "the API server", timeout=300)
        yield environment


@pytest.mark.parametrize("variant", VARIANTS)
def test_chart_passes_lint_and_a_server_side_dry_run(cluster, variant, tmp_path):
    run("helm", "lint", "--strict", CHART, "--set", f"{IMAGE},{VARIANTS[variant]}")
    (tmp_path / "all.yaml").write_text(yaml.safe_dump_all(render(VARIANTS[variant]).values()))
    flags = ["--dry-run=server", "--validate=strict", "--warnings-as-errors"]
    run("kubectl", "apply", *flags, "-f", tmp_path / "all.yaml", env=cluster)


def test_chart_keeps_its_secrets_through_an_upgrade(cluster):
    contents = []
    for replicas in (2, 3):
        run(
            "helm",
            "upgrade",
            "--install",
            "farm",
            CHART,
            "--set",
            f"{IMAGE},auth.insecure=true,replicas={replicas}",
            env=cluster,
        )
        names = ("farm-neutrond-redis", "farm-neutrond-signing")
        listed = json.loads(run("kubectl", "get", "secret", *names, "-o", "json", env=cluster))
        contents.append([secret["data"] for secret in listed["items"]])
    assert contents[0] == contents[1]


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ("replicas=2", "say who may call"),
        ("tls.requireClientCertificates=true", "needs tls.secret"),
        ("auth.insecure=true,settings.listen=x", "settings.listen"),
        ("auth.insecure=true,route.enabled=true", "must name a Gateway"),
        ("auth.insecure=true,redis.tlsSecret=ours", "needs redis.urlSecret"),
        ("auth.insecure=true,redis.urlSecret=mine,redis.clientCertificate=true", "needs redis.tlsSecret"),
        ("auth.tokenSecret=typo", "tokenSecret"),
    ],
)
def test_chart_refuses_mistakes(values, cause):
    assert cause in run("helm", "template", CHART, "--set", f"{IMAGE},{values}", fails=True)


def test_chart_points_its_custom_resources_at_its_services():
    values = "monitoring.serviceMonitor=true,monitoring.alerts=true,"
    values += "route.enabled=true,route.parentRefs[0].name=gate"
    objects = render(f"auth.insecure=true,{values}")
    monitor = objects["ServiceMonitor", "neutrond"]["spec"]
    (service,) = [
        item
        for (kind, _), item in objects.items()
        if kind == "Service"
        and monitor["selector"]["matchLabels"].items() <= item["metadata"]["labels"].items()
    ]
    assert service["metadata"]["labels"][monitor["jobLabel"]] == "neutrond"
    assert monitor["endpoints"][0]["port"] in [port["name"] for port in service["spec"]["ports"]]
    (backend,) = objects["GRPCRoute", "neutrond"]["spec"]["rules"][0]["backendRefs"]
    assert objects["Service", backend["name"]]["spec"]["ports"][0]["port"] == backend["port"]
    assert objects["PrometheusRule", "neutrond"]["spec"] == yaml.safe_load(
        (CHART / "monitoring/alerts.yml").read_text()
    )


def container_of(objects, name, files, root):
    """Lays a Deployment's volumes out under `root`. `files` has the contents of each Secret and ConfigMap."""
    pod = objects["Deployment", name]["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    for mount in container["volumeMounts"]:
        (volume,) = [volume for volume in pod["volumes"] if volume["name"] == mount["name"]]
        source = volume.get("secret", {}).get("secretName") or volume.get("configMap", {}).get("name")
        folder = root / mount["mountPath"].lstrip("/")
        folder.mkdir(parents=True)
        chosen = [item["key"] for item in volume.get("secret", {}).get("items", [])]
        for file in chosen or files.get(source, []):
            (folder / file).write_text(files[source][file])
    words = container.get("command", []) + container["args"]
    return container, [f"{root}{word}" if word.startswith("/") else word for word in words]


@pytest.mark.parametrize(
    "values", [VARIANTS["tokens"], SECURE, f"{VARIANTS['tokens']},redis.bundledTls=false"]
)
def test_chart_runs_as_processes(values, start_daemon, example_model, tmp_path):
    objects = render(values)
    run(*SELF_SIGNED.split(), cwd=tmp_path)
    shutil.copy(tmp_path / "tls.crt", tmp_path / "ca.crt")
    token, port = secrets.token_hex(), free_port()
    files = {
        "neutrond": objects["ConfigMap", "neutrond"]["data"],
        **{
            name: {k: base64.b64decode(v).decode() for k, v in objects["Secret", name]["data"].items()}
            for name in ("neutrond-redis", "neutrond-signing")
        },
        "tokens": {"tokens.toml": f'format = 1\n[[token]]\ntenant = "team"\nsecret = "{token}"\n'},
        "tls": {name: (tmp_path / name).read_text() for name in ("tls.crt", "tls.key", "ca.crt")},
    }
    _, redis = container_of(objects, "neutrond-redis", files, tmp_path / "redis")
    container, (_, *flags) = container_of(objects, "neutrond", files, tmp_path / "pod")
    (variable,) = container["env"]
    source = variable["valueFrom"]["secretKeyRef"]
    url = files[source["name"]][source["key"]].replace("neutrond-redis:6379", f"localhost:{port}")
    has_tls = "bundledTls=false" not in values
    assert url.startswith("rediss://") == has_tls
    assert not list((tmp_path / "redis").rglob("signing-key"))
    client = {"NEUTROND_TOKEN": token}
    if values == SECURE:
        names = {"SERVER_CA": "ca.crt", "CLIENT_CERT": "tls.crt", "CLIENT_KEY": "tls.key"}
        client |= {f"NEUTROND_{name}": str(tmp_path / file) for name, file in names.items()}

    with serving(
        *redis, "--bind", "127.0.0.1", "--tls-port" if has_tls else "--port", port, log=tmp_path / "redis.log"
    ):
        wait_until(lambda: "Ready to accept" in (tmp_path / "redis.log").read_text(), "Redis")
        for _ in range(2):
            replica = start_daemon(*flags, listen=f"127.0.0.1:{free_port()}", env={variable["name"]: url})
            Cli(replica.address, client).compile(example_model, tmp_path / "out.pte")
            replica.settle()
    assert replica.metrics().total("neutrond_files_current", files="redis_signing_key") == 1
    assert replica.metrics().total("neutrond_cache_hits_total", tier="redis") == 1
    Cli(replica.address).run("status", status=4)

    for probe in (container[f"{kind}Probe"] for kind in ("startup", "readiness", "liveness")):
        if "grpc" in probe:
            with grpc.insecure_channel(replica.address) as channel:
                answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
            assert answer.status == answer.SERVING
        else:
            assert replica.http_get(probe["httpGet"]["path"])[0] == 200


def test_chart_can_count_on_a_client_to_balance(start_daemon, tmp_path):
    """A name with two addresses, in a hosts file that only the client sees, is the headless Service."""
    port = free_port()
    replicas = [start_daemon(listen=f"127.0.0.{i}:{port}") for i in (1, 2)]
    (tmp_path / "hosts").write_text("127.0.0.1 replicas.test\n127.0.0.2 replicas.test\n")
    from_python = "import neutrond; c = neutrond.Client(); [c.status() for _ in range(100)]"
    environment = {"NEUTROND_SERVER": f"replicas.test:{port}", "PYTHONPATH": str(ROOT / "client/python/src")}
    script = f"mount --bind {tmp_path}/hosts /etc/hosts; {sys.executable} -c '{from_python}'"
    run("unshare", "--mount", "sh", "-ec", script, env=environment | {"no_proxy": "replicas.test"})
    served = [replica.metrics().total("neutrond_requests_total") for replica in replicas]
    assert sum(served) == 100
    assert min(served) >= 20, served
