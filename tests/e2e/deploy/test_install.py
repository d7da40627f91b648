"""Helm against a control plane of its own. No pod runs there, so the test plays the kubelet."""

import json
import shutil

import pytest
import yaml

from tests.e2e.api.test_validation import INVALID, try_to_create
from tests.e2e.deploy.release import HOME, RELEASE, VERBS, allowed, install, running
from tests.e2e.site import Site, eventually
from tests.programs import CHART, documents, example, helm, only, refusal
from tests.support.controlplane import ControlPlane
from tests.support.simulator import Simulator
from tests.support.tools import OLDEST_KUBERNETES
from trainingclusters.api.kinds import ALL_KINDS, CLUSTER, KINDS, NODE, SOURCE
from trainingclusters.model.base import GROUP
from trainingclusters.sandbox import manifests
from trainingclusters.sandbox.nodes import gpu_node
from trainingclusters.sandbox.simulator.world import PROJECT

ACCOUNT = f"system:serviceaccount:{HOME}:{RELEASE}"
READ, WRITE = set(VERBS[:3]), set(VERBS[3:])


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("chart")) as plane:
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        plane.apply(
            *(
                {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}
                for name in (HOME, "team", "other", "kept")
            )
        )
        yield plane


@pytest.fixture(scope="module")
def client(plane):
    with plane.client() as client:
        yield client


@pytest.fixture
def sites(plane, client):
    """One for each namespace, with one simulator."""
    with Simulator() as sim:
        sites = {
            name: Site(plane=plane, client=client, sim=sim, namespace=name)
            for name in (HOME, "team", "other")
        }
        yield sites
        # Not `clear`, which would also delete the Secrets in which Helm keeps its releases.
        for name in sites:
            for kind in KINDS:
                client.delete(kind.path(name)).raise_for_status()


def make_every_kind_of_write(site, **source):
    llm = site.sim.add_cluster("Vertex", "llm", nodes=2)
    site.source(nodeObjects=True, discovery={"pruneAfter": "1s"}, **source)
    site.reason("s-us-central1-llm", "Running")
    site.reason("s", "Succeeded", SOURCE)
    site.until("s-us-central1-llm-gpu-0", lambda node: node.status["health"] == "Healthy", NODE)
    site.sim.remove_cluster(llm)
    eventually(lambda: site.events("Pruned") and not site.all(CLUSTER) and not site.all(NODE))


def lease(client, name):
    return client.get(f"/apis/coordination.k8s.io/v1/namespaces/{HOME}/leases/{name}").json()["spec"]


def test_an_upgrade_changes_the_crds_and_an_uninstall_leaves_them(plane, client, tmp_path):
    def source_fields():
        crd = client.get(f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{SOURCE.plural}.{GROUP}")
        assert "deletionTimestamp" not in crd.json()["metadata"]
        return spec_of(crd.json())

    def spec_of(crd):
        return crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]

    older = shutil.copytree(CHART, tmp_path / "older")
    path = older / "files/crds" / f"{SOURCE.plural}.yaml"
    (crd,) = documents(path.read_text())
    del spec_of(crd)["nodeObjects"]
    path.write_text(yaml.safe_dump(crd))
    install(plane, older)
    assert "nodeObjects" not in source_fields()

    install(plane)
    assert "nodeObjects" in source_fields()
    plane.apply(manifests.source("s", "Vertex", namespace="kept"))

    helm("uninstall", RELEASE, "--no-hooks", f"--namespace={HOME}", plane=plane)
    kinds = "deployments,services,serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings"
    assert not plane.kubectl("get", kinds, "-A", f"--selector=app.kubernetes.io/instance={RELEASE}").stdout
    assert "nodeObjects" in source_fields()
    install(plane)
    client.delete(SOURCE.path("kept", "s")).raise_for_status()


def test_the_pod_meets_the_restricted_level_with_every_option_on(plane, client):
    objects = install(
        plane,
        grafanaDashboard={"enabled": True},
        serviceAccount={"annotations": {"iam.gke.io/gcp-service-account": "viewer@example.com"}},
        image={"repository": "registry.example.com/tc", "digest": f"sha256:{'0' * 64}"},
        imagePullSecrets=[{"name": "pull"}],
        nodeSelector={"pool": "system"},
        tolerations=[{"key": "system", "operator": "Exists"}],
        podAnnotations={"a": "1"},
        caBundle={"configMap": "private-ca"},
        extraVolumes=[{"name": "federation", "configMap": {"name": "federation"}}],
        extraVolumeMounts=[{"name": "federation", "mountPath": "/etc/federation"}],
    )
    account = client.get(f"/api/v1/namespaces/{HOME}/serviceaccounts/{RELEASE}").json()
    assert account["metadata"]["annotations"]["iam.gke.io/gcp-service-account"] == "viewer@example.com"
    spec = only("Deployment", objects)["spec"]["template"]["spec"]
    assert spec["nodeSelector"] == {"pool": "system"}
    assert spec["containers"][0]["image"] == f"registry.example.com/tc@sha256:{'0' * 64}"

    def admit(spec):
        pod = {"metadata": {"name": "operator"}, "spec": spec}
        return client.post(f"/api/v1/namespaces/{HOME}/pods?dryRun=All&fieldValidation=Strict", json=pod)

    assert admit(spec).status_code == 201
    assert (
        admit(only("CronJob", objects)["spec"]["jobTemplate"]["spec"]["template"]["spec"]).status_code == 201
    )
    assert "violates PodSecurity" in admit(spec | {"securityContext": {}}).text


def test_with_the_defaults_the_operator_serves_every_namespace(plane, client, sites):
    home, team = sites[HOME], sites["team"]
    with running(home, install(plane)):
        team.source()
        make_every_kind_of_write(home)
        assert lease(client, RELEASE)["holderIdentity"]
        refused = team.reason("s", "PermissionDenied", SOURCE).condition("Ready")["message"]
        assert "Add team to the chart value rbac.secretNamespaces" in refused

        install(plane, rbac={"secretNamespaces": [HOME, "team"]})
        team.reason("s", "Succeeded", SOURCE)
    assert "holderIdentity" not in lease(client, RELEASE)


def test_a_second_release_serves_only_its_namespaces(plane, client, sites, tmp_path):
    team, other = sites["team"], sites["other"]
    key = tmp_path / "key.json"
    key.write_text(json.dumps(team.sim.access.google_key()))
    install(plane, namespaces=[HOME])
    objects = install(
        plane,
        release="shard",
        crds={"install": False},
        namespaces=["team"],
        rbac={"secretNamespaces": ["team"], "aggregate": False},
        ambientIdentities=[{"namespace": "*", "project": PROJECT}],
        extraEnv=[{"name": "GOOGLE_APPLICATION_CREDENTIALS", "value": str(key)}],
    )
    assert not [each for each in objects if "namespace" not in each["metadata"]]
    with running(team, objects):
        other.source()
        team.source("keyed", discovery={"enabled": False})
        make_every_kind_of_write(team, secretRef=None)
        team.reason("keyed", "Succeeded", SOURCE)
        assert lease(client, "trainingclusters-shard")["holderIdentity"]
        assert other.get("s", SOURCE).status == {"observedGeneration": -1}
    for resource in (*(kind.plural for kind in KINDS), "secrets", "events"):
        assert not allowed(client, f"{ACCOUNT}-shard", "other", resource)


def test_the_chart_installs_as_a_dependency_under_any_alias(plane, client, tmp_path):
    long = "x" * 70
    aliases = ["trainingClusters", "gpu_Mirror_", "_a", "2nd", "on", f"{long}1", f"{long}2", "unwanted"]
    shutil.copytree(CHART, tmp_path / "charts/trainingclusters")
    dependencies = [
        {"name": "trainingclusters", "version": "*", "alias": alias, "condition": f"{alias}.enabled"}
        for alias in aliases
    ]
    parent = {"apiVersion": "v2", "name": "parent", "version": "1.0.0", "dependencies": dependencies}
    (tmp_path / "Chart.yaml").write_text(yaml.safe_dump(parent))
    values = {alias: {"enabled": alias != "unwanted", "crds": {"install": False}} for alias in aliases}
    values["trainingClusters"]["replicas"] = 3
    values["global"] = {"imageRegistry": "example.com"}
    (tmp_path / "values.yaml").write_text(yaml.safe_dump(values))

    # YAML reads a bare `on` as a boolean.
    install(plane, tmp_path, release="on")
    found = client.get(
        f"/apis/apps/v1/namespaces/{HOME}/deployments",
        params={"labelSelector": "app.kubernetes.io/instance=on"},
    ).json()["items"]
    helm("uninstall", "on", "--no-hooks", f"--namespace={HOME}", plane=plane)
    replicas = {each["metadata"]["name"]: each["spec"]["replicas"] for each in found}
    assert replicas.items() >= {"trainingclusters-on": 3, "gpu-mirror-on": 2, "on": 2}.items()
    assert len({str(each["spec"]["selector"]) for each in found}) == len(aliases) - 1

    misspelt = helm("template", tmp_path, values={"trainingClusters": {"replicaCount": 2}}, check=False)
    assert "replicaCount" in misspelt.stderr


def test_the_oldest_kubernetes_that_the_chart_admits(tmp_path):
    minor = OLDEST_KUBERNETES.rpartition(".")[0]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["kubeVersion"] == f">={minor}.0-0"
    plane = ControlPlane(tmp_path, controllers=False, version=OLDEST_KUBERNETES)
    with plane, plane.client() as client, Simulator() as sim:
        assert "{major}.{minor}".format(**client.get("/version").json()) == minor
        plane.kubectl("create", "namespace", HOME)
        objects = install(plane)
        plane.kubectl("wait", "crd", "--all", "--for=condition=Established")
        plane.apply(*example("automation/admission-policy.yaml"))

        for manifest, cause in INVALID:
            reply = try_to_create(client, manifest)
            assert reply.status_code == 422, reply.text
            assert cause in reply.json()["message"]

        site = Site(plane=plane, client=client, sim=sim, namespace=HOME)
        llm = sim.add_cluster("Vertex", "llm", nodes=2)
        with running(site, objects):
            site.source(nodeObjects=True, discovery={"template": {"labels": {"example.com/team": "a"}}})
            site.declare("llm", "llm", minReadyNodes=2)
            assert (
                site.reason("s-us-central1-llm", "Running")["metadata"]["labels"]["example.com/team"] == "a"
            )
            eventually(lambda: not refusal(site), explain=lambda: refusal(site))
            llm.fail_node(1)
            eventually(lambda: "llm is not Ready" in refusal(site), explain=lambda: refusal(site))
            unhealthy = eventually(lambda: site.all(NODE, fieldSelector="status.health=Unhealthy"))
            assert list(unhealthy) == ["s-us-central1-llm-gpu-1"]


def test_the_operator_has_the_least_that_works(plane, client):
    install(plane)
    expected = {
        ("team", "trainingclustersources"): READ,
        ("team", "trainingclusters"): READ | {"create", "patch", "delete"},
        ("team", "trainingnodes"): READ | {"create", "patch", "delete"},
        **{("team", f"{kind.plural}/status"): {"update"} for kind in KINDS},
        ("team", "trainingincidents"): {"get", "list", "create", "patch", "delete"},
        ("team", "trainingavailabilities"): {"get", "list", "create", "patch", "delete"},
        ("team", "events"): {"create"},
        ("team", "secrets"): set(),
        (HOME, "secrets"): {"get"},
        (HOME, "leases", RELEASE): {"get", "create", "update"},
        (HOME, "leases", "another"): {"create"},
        ("team", "leases", RELEASE): set(),
    }
    eventually(lambda: allowed(client, ACCOUNT, HOME, "secrets"))
    assert {about: allowed(client, ACCOUNT, *about) for about in expected} == expected
    listing = plane.kubectl("auth", "can-i", "--list", "--no-headers", f"--as={ACCOUNT}", "-n", HOME).stdout
    resources = {line.split()[0].partition(".")[0] for line in listing.splitlines() if line[0] != " "}
    assert {each for each in resources if not each.startswith("selfsubject")} == {
        *(kind.plural for kind in ALL_KINDS),
        *("events", "secrets", "leases"),
    }


def test_the_built_in_roles_gain_the_kinds_but_not_their_status(plane, client):
    install(plane)
    writable = {"view": (), "edit": (CLUSTER,), "admin": (CLUSTER, SOURCE)}
    for role in writable:
        plane.kubectl("create", "rolebinding", role, f"--clusterrole={role}", f"--user={role}", "-n", "team")
    for role, kinds in writable.items():
        expected = {kind.plural: READ | WRITE if kind in kinds else READ for kind in ALL_KINDS}
        expected |= {f"{kind.plural}/status": set() for kind in KINDS}
        eventually(lambda r=role, e=expected: {each: allowed(client, r, "team", each) for each in e} == e)
    can_create_source = ("auth", "can-i", "create", SOURCE.plural, "-n", "team")
    assert plane.kubectl(*can_create_source, "--as=edit", check=False).stdout == "no\n"
    assert plane.kubectl(*can_create_source, "--as=admin").stdout == "yes\n"


def test_only_a_local_endpoint_gives_the_right_to_list_nodes_and_pods(plane, client, sites):
    install(plane, allowedEndpoints=[{"namespace": "team", "url": "https://example.com"}])
    assert allowed(client, ACCOUNT, "", "nodes") == allowed(client, ACCOUNT, "", "pods") == set()
    objects = install(plane, allowedEndpoints=[{"namespace": "team", "url": "local"}])
    eventually(
        lambda: allowed(client, ACCOUNT, "", "nodes") == allowed(client, ACCOUNT, "", "pods") == {"list"}
    )
    client.post("/api/v1/nodes", json=gpu_node("gpu", labels={})).raise_for_status()
    with running(site := sites["team"], objects):
        site.source("here", "Kubernetes", endpoint="local", secretRef=None, details=["Workloads"])
        assert site.reason("here", "Running").status["acceleratorCounts"]["free"] == 8
