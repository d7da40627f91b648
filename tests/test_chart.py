"""What can be told from the chart and the Dockerfile without a cluster."""

import json
import re
import shutil
import tomllib

import pytest
import yaml

from tests.programs import CHART, ROOT, documents, helm, only, render
from trainingclusters.api import crds


def test_the_packaged_chart_holds_the_crds_of_the_models(tmp_path):
    helm("lint", "--strict", CHART)
    helm("package", CHART, f"--destination={tmp_path}")
    (package,) = tmp_path.glob("*.tgz")
    rendered = [
        each
        for each in documents(helm("template", package).stdout)
        if each["kind"] == "CustomResourceDefinition"
    ]
    assert {each["metadata"]["name"]: each["spec"] for each in rendered} == {
        each["metadata"]["name"]: each["spec"] for each in crds.definitions()
    }


def test_the_chart_has_no_symbolic_link():
    """Flux, and Git on Windows, make copies without them."""
    assert not [path for path in CHART.rglob("*") if path.is_symlink()]


def test_a_copy_that_lost_the_crds_says_so(tmp_path):
    shutil.copytree(CHART, tmp_path / "chart", ignore=shutil.ignore_patterns("crds"))
    assert "files/crds is empty" in helm("template", tmp_path / "chart", check=False).stderr


def test_the_default_image_tag_is_the_release():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    (container,) = only("Deployment", render())["spec"]["template"]["spec"]["containers"]
    assert container["image"] == f"trainingclusters:{version}"


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"replicaCount": 2}, "replicaCount"),
        ({"rbac": {"secretNamespace": ["a"]}}, "secretNamespace"),
        ({"rbac": {"secretNamespaces": "a"}}, "secretNamespaces"),
        ({"rbac": {"secretNamespaces": ["*"]}}, "secretNamespaces"),
        ({"namespaces": [""]}, "namespaces"),
        ({"log": {"level": "verbose"}}, "level"),
        ({"resources": {"limit": {}}}, "limit"),
        ({"maxRequestsPerSecond": 0}, "maxRequestsPerSecond"),
        ({"ambientIdentities": [{"namespace": "a"}]}, "project"),
        ({"prometheusRule": {"idleFor": "an hour"}}, "idleFor"),
        ({"prometheusRule": {"enabled": True, "runbookURL": "docs/runbook.md"}}, "runbookURL must begin"),
        ({"prometheusRule": {"heldForHours": 0}}, "heldForHours"),
        ({"jobRelease": {"admissionPolicies": "no"}}, "admissionPolicies"),
        ({"caBundle": {"configmap": "ca"}}, "configmap"),
        ({"caBundle": {"configMap": "other/ca"}}, "configMap"),
        ({"caBundle": {"configMap": "ca", "key": ""}}, "key"),
        ({"caBundle": {"configMap": "ca"}, "extraEnv": [{"name": "SSL_CERT_FILE"}]}, "so does extraEnv"),
        ({"namespaces": ["a"], "rbac": {"secretNamespaces": ["b"]}}, "has b, which this release does not"),
    ],
)
def test_a_mistake_in_the_values_is_refused(values, named):
    result = helm("template", CHART, values=values, check=False)
    assert result.returncode != 0
    assert named in result.stderr


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({}, ["ops"]),
        ({"rbac": {"secretNamespaces": []}}, []),
        ({"rbac": {"secretNamespaces": ["a", "123"]}}, ["123", "a"]),
        ({"namespaces": ["a"]}, []),
    ],
)
def test_secrets_are_readable_only_where_listed(values, expected):
    roles = [each for each in render(**values) if "secrets" in str(each.get("rules"))]
    assert sorted(each["metadata"]["namespace"] for each in roles) == expected


@pytest.mark.parametrize(
    ("release", "name"), [("trainingclusters", "trainingclusters"), ("a.b", "trainingclusters-a-b")]
)
def test_the_released_names_and_selectors_stay(release, name):
    """A Deployment's selector is immutable, and cloud identities are bound to the ServiceAccount's name."""
    objects = render(release)
    named = {(each["kind"], each["metadata"]["name"]) for each in objects}
    assert named >= {(kind, name) for kind in ("Deployment", "Service", "ServiceAccount")}
    assert only("Deployment", objects)["spec"]["selector"]["matchLabels"] == {
        "app.kubernetes.io/name": "trainingclusters",
        "app.kubernetes.io/instance": release,
    }


@pytest.mark.parametrize(("given", "key"), [({}, "ca.crt"), ({"key": "roots.pem"}, "roots.pem")])
def test_ssl_cert_file_names_the_mounted_ca_bundle(given, key):
    objects = render(caBundle={"configMap": "123"} | given, extraEnv=[{"name": "A", "value": "b"}])
    pod = only("Deployment", objects)["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    mounts = {each["name"]: each["mountPath"] for each in container["volumeMounts"]}
    (volume,) = (each for each in pod["volumes"] if "configMap" in each)
    (item,) = volume["configMap"]["items"]
    assert (volume["configMap"]["name"], item["key"]) == ("123", key)
    assert {each["name"]: each["value"] for each in container["env"]} == {
        "SSL_CERT_FILE": f"{mounts[volume['name']]}/{item['path']}",
        "A": "b",
    }


@pytest.mark.parametrize("values", [{}, {"caBundle": None}])
def test_without_a_ca_bundle_nothing_is_mounted_or_set(values):
    deployment = str(only("Deployment", render(**values)))
    assert "SSL_CERT_FILE" not in deployment
    assert "configMap" not in deployment


def test_releases_share_no_object_and_no_lease():
    long = "a" * 52
    releases = [("shard", "a"), ("shard", "b"), ("other", "a"), (f"{long}1", "a"), (f"{long}2", "a")]
    objects = [
        each
        for name, namespace in releases
        for each in render(name, namespace, rbac={"secretNamespaces": ["team"]}, jobRelease={"enabled": True})
    ]
    keys = [(each["kind"], each["metadata"].get("namespace"), each["metadata"]["name"]) for each in objects]
    assert len(set(keys)) == len(keys)
    leases = re.findall(r"election-namespace=(\w+)', '--leader-election-id=([-\w]{1,63})'", str(objects))
    assert len(set(leases)) == len(releases)


def test_the_monitor_selects_the_service_which_selects_the_pods():
    on = {"enabled": True, "labels": {"release": "prometheus"}}
    objects = render(serviceMonitor=on, grafanaDashboard=on, podLabels={"app.kubernetes.io/name": "other"})
    monitor, service = only("ServiceMonitor", objects), only("Service", objects)
    pod = only("Deployment", objects)["spec"]["template"]
    assert monitor["metadata"]["labels"]["release"] == "prometheus"
    assert monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert service["spec"]["selector"].items() <= pod["metadata"]["labels"].items()
    (endpoint,), (port,) = monitor["spec"]["endpoints"], service["spec"]["ports"]
    assert endpoint["port"] == port["name"]
    (container,) = pod["spec"]["containers"]
    (exposed,) = container["ports"]
    assert exposed["name"] == port["targetPort"]
    assert f"--http-address=:{exposed['containerPort']}" in container["args"]
    shipped = only("ConfigMap", objects)["data"]["trainingclusters.json"]
    assert json.loads(shipped) == json.loads((CHART / "files/dashboard.json").read_text())


def test_every_value_is_documented():
    page = (ROOT / "docs/install.md").read_text()
    page += (ROOT / "docs/monitoring.md").read_text()
    words = {word for quoted in re.findall("`([^`\n]+)`", page) for word in re.findall(r"\w+", quoted)}
    values = yaml.safe_load((CHART / "values.yaml").read_text())
    passed_on = ("resources", "podSecurityContext")  # Their fields are Kubernetes' own.
    nested = [
        name
        for key, each in values.items()
        if isinstance(each, dict) and key not in passed_on
        for name in each
    ]
    assert {*values, *nested} - words == set()


def test_the_dockerfile_copies_what_exists_and_names_a_user_that_is_not_root():
    dockerfile = (ROOT / "Dockerfile").read_text()
    copied = {
        path for line in re.findall(r"^COPY (?!--from)(.*) \S+$", dockerfile, re.M) for path in line.split()
    }
    assert copied == set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.M))
    assert not [path for path in copied if not (ROOT / path).exists()]
    assert re.search(r"^USER [1-9][0-9]*:[1-9][0-9]*$", dockerfile, re.M)


@pytest.mark.parametrize("values", [{}, {"podSecurityContext": {"runAsUser": None, "runAsGroup": None}}])
def test_as_a_subchart_no_pod_names_a_user_so_that_openshift_can_assign_one(tmp_path, values):
    shutil.copytree(CHART, tmp_path / "charts" / "trainingclusters")
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: parent, version: 1.0.0}")
    (tmp_path / "values.yaml").write_text(json.dumps({"trainingclusters": values}))
    text = helm("template", tmp_path).stdout
    assert text.count("runAsNonRoot: true") == 3
    assert not re.search("(runAsUser|runAsGroup|fsGroup): [0-9]", text)


def test_no_alert_has_a_link_that_cannot_be_opened():
    assert "runbook_url" not in str(render(prometheusRule={"enabled": True}))
    render(prometheusRule={"runbookURL": "docs/runbook.md"})  # The value does not matter without the alerts.


@pytest.mark.parametrize("retention", [0, "0", "720h", "30d"])
def test_the_retention_of_incidents_reaches_the_flag(retention):
    pod = only("Deployment", render(incidents={"retention": retention}))["spec"]["template"]["spec"]
    assert f"--incident-retention={retention}" in pod["containers"][0]["args"]


@pytest.mark.parametrize(
    ("values", "granted"),
    [
        ({}, []),
        ({"jobRelease": None}, []),
        ({"jobRelease": {"enabled": True}}, [None]),
        ({"jobRelease": {"enabled": True}, "namespaces": ["a", "b"]}, ["a", "b"]),
    ],
)
def test_only_job_release_grants_rights_on_pods(values, granted):
    objects = render(**values)
    roles = [each for each in objects if "pods" in str(each.get("rules"))]
    assert [each["metadata"].get("namespace") for each in roles] == granted
    rule = {"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list", "watch", "patch"]}
    assert all(each["rules"] == [rule] for each in roles)
    assert ("--release-jobs" in str(only("Deployment", objects))) == bool(granted)
    assert "jobs" not in str([each.get("rules") for each in objects])


@pytest.mark.parametrize(
    ("settings", "number"),
    [
        ({}, 0),
        ({"enabled": True}, 2),
        ({"enabled": True, "admissionPolicies": None}, 2),
        ({"enabled": True, "admissionPolicies": False}, 0),
    ],
)
def test_job_release_brings_its_policies_unless_they_are_turned_off(settings, number):
    kinds = [each["kind"] for each in render(jobRelease=settings)]
    assert (
        kinds.count("ValidatingAdmissionPolicy") == kinds.count("ValidatingAdmissionPolicyBinding") == number
    )


@pytest.mark.parametrize(
    ("values", "kinds"),
    [
        ({}, {"CronJob", "Job"}),
        ({"expiry": None}, {"CronJob", "Job"}),
        ({"expiry": {"enabled": False}}, {"Job"}),
        ({"expiry": {"onUninstall": False}}, {"CronJob"}),
    ],
)
def test_statuses_expire_unless_that_is_turned_off(values, kinds):
    assert {each["kind"] for each in render(**values)} & {"CronJob", "Job"} == kinds


def test_the_pods_that_expire_statuses_are_not_taken_for_the_operators_or_kept_from_its_nodes():
    affinity = {"nodeAffinity": {"a": 1}, "podAntiAffinity": {"b": 2}}
    labels = {"team": "ml", "app.kubernetes.io/name": "trainingclusters"}
    objects = render("a" * 53, podLabels=labels, affinity=affinity)
    cron_job = only("CronJob", objects)
    assert len(cron_job["metadata"]["name"]) <= 52
    for job in (cron_job["spec"]["jobTemplate"], only("Job", objects)):
        pod = job["spec"]["template"]
        assert not only("Service", objects)["spec"]["selector"].items() <= pod["metadata"]["labels"].items()
        assert pod["metadata"]["labels"]["team"] == "ml"
        assert pod["spec"]["affinity"] == {"nodeAffinity": {"a": 1}}
