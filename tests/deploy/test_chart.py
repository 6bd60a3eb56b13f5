"""The Helm chart: what it renders, whether trackmatch accepts that, and whether a real Kubernetes API does."""

import json
import re
import subprocess

import pytest
import yaml

from tests.broker import eventually
from tests.deploy.kubernetes import kubernetes_api
from tests.deploy.tools import ROOT, tool
from trackmatch.cli import main
from trackmatch.settings import load_settings

CHART = ROOT / "deploy/helm"
LEAST = {"image": {"repository": "example/trackmatch"}, "settings": {"bootstrap": "kafka:9092"}}
EVERYTHING = yaml.safe_load("""
image: {repository: example/trackmatch, tag: "1", pullSecrets: [{name: pull}]}
settings:
  bootstrap: kafka:9093
  k: 3
  max_tracks: 2000000
  emit: [verdict, trip]
  schema_registry: https://registry.example
  kafka: {security.protocol: SASL_SSL, message.max.bytes: 2000000}
secrets:
  kafka: {sasl.password: {name: login, key: password}}
  schema_registry_config: {basic.auth.user.info: {name: login, key: registry}}
pod:
  annotations: {team: fleet}
  labels: {team: fleet}
  env: [{name: AWS_REGION, value: eu-west-1}]
  envFrom: [{secretRef: {name: more}}]
  nodeSelector: {pool: compute}
  tolerations: [{key: spot, operator: Exists}]
serviceAccount: {annotations: {role: reader}}
arrivals:
  enabled: true
  args: [--queries, /gtfs/feed.zip]
  pod:
    volumes: [{name: gtfs, persistentVolumeClaim: {claimName: gtfs}}]
    volumeMounts: [{name: gtfs, mountPath: /gtfs}]
serve: {enabled: true, replicas: 2, publicFeeds: true, tokenSecret: {name: api}}
ingest:
  buses:
    sourceSecret: {name: feed, key: url}
    headersSecret: {name: feed, key: headers}
    args: [--preset, gtfs-realtime, --every, 10]
  fifteen-letters: {source: vans, replicas: 2, args: [--field, "lat=a.\\"b\\"", --field, "lon=c"]}
monitoring:
  serviceMonitor: {enabled: true, labels: {release: prometheus}}
  rules: {enabled: true}
  dashboards: {enabled: true}
""")


def helm_template(values, release="fleet"):
    command = [tool("helm"), "template", release, CHART, "--namespace", "fleet", "--values", "-"]
    return subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)


def render(values, release="fleet"):
    done = helm_template(values, release)
    assert done.returncode == 0, done.stderr
    return list(filter(None, yaml.safe_load_all(done.stdout)))


def of_kind(resources, *kinds):
    return {
        found["metadata"]["labels"]["app.kubernetes.io/component"]: found
        for found in resources
        if found["kind"] in kinds
    }


def containers(resources):
    workloads = of_kind(resources, "StatefulSet", "Deployment")
    return {name: found["spec"]["template"]["spec"]["containers"][0] for name, found in workloads.items()}


@pytest.fixture(scope="module")
def everything():
    return render(EVERYTHING)


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with kubernetes_api(tmp_path_factory.mktemp("kubernetes")) as api:
        labels = {"pod-security.kubernetes.io/warn": "restricted"}
        namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "fleet", "labels": labels}}
        assert api.create(namespace, dry_run=False).ok
        yield api


@pytest.mark.parametrize(
    ("values", "release"), [(LEAST, "trackmatch"), (EVERYTHING, "fleet"), (EVERYTHING, "x" * 53)], ids=range(3)
)
def test_kubernetes_accepts_it_strictly_and_at_the_restricted_security_level(api, values, release):
    for resource in render(values, release):
        if not resource["apiVersion"].startswith("monitoring.coreos.com"):  # the Prometheus Operator defines these
            answer = api.create(resource)
            assert (answer.status_code, answer.headers.get("Warning")) == (201, None), answer.text


def test_that_check_catches_a_misspelt_field_and_a_pod_that_is_not_hardened(api):
    (workers,) = of_kind(render(LEAST), "StatefulSet").values()
    del workers["spec"]["template"]["spec"]["securityContext"]
    assert "restricted" in eventually(lambda: api.create(workers).headers.get("Warning"))
    workers["spec"]["replica"] = 1
    assert "unknown field" in api.create(workers).text


def test_by_default_there_are_only_workers_with_stable_names():
    resources = render(LEAST)
    kinds = sorted(resource["kind"] for resource in resources)
    assert kinds == ["ConfigMap", "PodDisruptionBudget", "Service", "ServiceAccount", "StatefulSet"]
    name = {"name": "TRACKMATCH_WORKER_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}
    assert name in containers(resources)["worker"]["env"]


def test_trackmatch_accepts_each_pod_s_arguments_and_settings(everything, tmp_path, monkeypatch):
    file = tmp_path / "settings.toml"
    file.write_text(of_kind(everything, "ConfigMap")["settings"]["data"][file.name])
    assert containers(everything).keys() == {"worker", "arrivals", "serve", "ingest-buses", "ingest-fifteen-letters"}
    for container in containers(everything).values():
        with monkeypatch.context() as patch:
            for variable in container["env"]:
                patch.setenv(variable["name"], variable.get("value", "from-a-reference"))
            name, *arguments = container["args"]
            main.get_command(None, name).make_context(name, arguments)
            settings = load_settings({}, file)
        assert (settings.k, settings.max_tracks, settings.emit) == (3, 2_000_000, {"verdict", "trip"})
        assert settings.kafka["message.max.bytes"].get_secret_value() == "2000000"
        assert settings.kafka["sasl.password"].get_secret_value() == "from-a-reference"
        assert settings.schema_registry_config["basic.auth.user.info"].get_secret_value() == "from-a-reference"
        assert container["ports"][0]["containerPort"] == (8080 if name == "serve" else settings.metrics_port)


def test_a_change_of_settings_replaces_the_pods():
    changed = LEAST | {"settings": LEAST["settings"] | {"k": 2}}
    before, after = (of_kind(render(values), "StatefulSet")["worker"]["spec"] for values in (LEAST, changed))
    assert before["template"] != after["template"]


def test_monitoring_has_the_same_jobs_alerts_and_dashboards_as_compose(everything):
    def read(name):
        return yaml.safe_load((ROOT / "deploy/prometheus" / name).read_text())

    assert of_kind(everything, "PrometheusRule")["alerts"]["spec"] == read("alerts.yml")
    dashboards = {f"trackmatch-{file.name}": file.read_text() for file in ROOT.glob("deploy/grafana/dashboards/*")}
    assert of_kind(everything, "ConfigMap")["dashboards"]["data"] == dashboards
    monitor = of_kind(everything, "ServiceMonitor")["metrics"]["spec"]
    jobs = {
        service["metadata"]["labels"][monitor["jobLabel"]]
        for service in of_kind(everything, "Service").values()
        if monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
        and service["spec"]["ports"][0]["name"] == monitor["endpoints"][0]["port"]
    }
    assert jobs == {job["job_name"] for job in read("prometheus.yml")["scrape_configs"]}


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"image": {}}, "set image.repository"),
        ({"settings": {}}, "set settings.bootstrap"),
        ({"settings": {"bootstrap": "k:1", "kafka": {"sasl.password": "x"}}}, "under secrets.kafka"),
        ({"settings": {"bootstrap": "k:1", "schema_registry": "https://a:b@r"}}, "under secrets.schema_registry"),
        ({"serve": {"enabled": True}}, "set serve.tokenSecret.name"),
        ({"ingest": {"buses": {"args": []}}}, "either a source or a sourceSecret"),
        ({"worker": {"replica": 3}}, "replica"),
    ],
)
def test_values_that_cannot_work_are_refused(change, complaint):
    done = helm_template(LEAST | change)
    assert done.returncode != 0
    assert complaint in done.stderr


def test_the_manual_s_values_render():
    (values,) = re.findall(r"^```yaml\n(.*?)^```", (ROOT / "docs/kubernetes.md").read_text(), re.MULTILINE | re.DOTALL)
    assert len(containers(render(yaml.safe_load(values)))) == 4
