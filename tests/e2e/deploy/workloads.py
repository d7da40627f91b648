"""Workloads of kinds whose controllers cannot run here, and the Jobs and pods that those would create."""

from copy import deepcopy

import yaml

from trainingclusters.api.kinds import Resource

JOBSET = Resource(name="JobSet", api_version="jobset.x-k8s.io/v1alpha2")
RAY_JOB = Resource(name="RayJob", api_version="ray.io/v1")
RAY_CLUSTER = Resource(name="RayCluster", api_version="ray.io/v1")
WORKFLOW = Resource(name="Workflow", api_version="argoproj.io/v1alpha1")
CRON_WORKFLOW = Resource(name="CronWorkflow", api_version="argoproj.io/v1alpha1")
TRAIN_JOB = Resource(name="TrainJob", api_version="trainer.kubeflow.org/v1alpha1")
PYTORCH_JOB = Resource(name="PyTorchJob", api_version="kubeflow.org/v1")
WIDGET = Resource(name="Widget", api_version="example.com/v1")
FOREIGN_KINDS = (JOBSET, RAY_JOB, RAY_CLUSTER, WORKFLOW, CRON_WORKFLOW, TRAIN_JOB, PYTORCH_JOB, WIDGET)


def definition(kind):
    """A CRD that stores whatever it is given."""
    group, version = kind.api_version.split("/")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind.name, "plural": kind.plural},
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        },
    }


def new(kind, spec, **metadata):
    return {
        "apiVersion": kind.api_version,
        "kind": kind.name,
        "metadata": {"name": "a"} | metadata,
        "spec": spec,
    }


def post(client, namespace, manifest, **params):
    kind = Resource(name=manifest["kind"], api_version=manifest["apiVersion"])
    return client.post(kind.path(namespace), json=manifest, params={"fieldValidation": "Strict"} | params)


def create(site, manifest):
    """Returns the stored object."""
    manifest["metadata"]["namespace"] = site.namespace
    reply = post(site.client, site.namespace, manifest)
    assert reply.is_success, reply.text
    return reply.json()


def child(owner, api_version, kind, name, template):
    """An object from a template, which `owner` controls."""
    reference = {field: owner[field] for field in ("apiVersion", "kind")}
    reference |= {field: owner["metadata"][field] for field in ("name", "uid")} | {"controller": True}
    metadata = deepcopy(template.get("metadata", {})) | {"name": name, "ownerReferences": [reference]}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": deepcopy(template["spec"])}


def run_jobset(site, manifest):
    """As JobSet's `constructJob`: a Job for each replica, whose pods have labels that name the set."""
    jobset = create(site, manifest)
    labels = {f"jobset.sigs.k8s.io/jobset-{field}": jobset["metadata"][field] for field in ("name", "uid")}
    for each in jobset["spec"]["replicatedJobs"]:
        for index in range(each["replicas"]):
            name = f"{jobset['metadata']['name']}-{each['name']}-{index}"
            job = child(jobset, "batch/v1", "Job", name, each["template"])
            for metadata in (job["metadata"], job["spec"]["template"]["metadata"]):
                metadata["labels"] = metadata.get("labels", {}) | labels
            create(site, job)


def run_train_job(site, manifest, runtime):
    """As Kubeflow Trainer: a JobSet from the runtime's template, with the TrainJob's overrides merged in."""
    train_job = create(site, manifest)
    jobset = child(train_job, JOBSET.api_version, JOBSET.name, train_job["metadata"]["name"], runtime)
    for override in train_job["spec"]["podTemplateOverrides"]:
        for each in jobset["spec"]["replicatedJobs"]:
            if {"name": each["name"]} in override["targetJobs"]:
                template = each["template"]["spec"]["template"]
                for part in ("metadata", "spec"):
                    template[part] = template.get(part, {}) | override[part]
    run_jobset(site, jobset)


def run_ray_job(site, manifest):
    """As KubeRay: a RayCluster, whose pods have the metadata and the spec of its templates."""
    job = create(site, manifest)
    name, spec = job["metadata"]["name"], job["spec"]["rayClusterSpec"]
    cluster = create(site, child(job, RAY_CLUSTER.api_version, RAY_CLUSTER.name, name, {"spec": spec}))
    create(site, child(cluster, "v1", "Pod", f"{name}-head", spec["headGroupSpec"]["template"]))
    for group in spec["workerGroupSpecs"]:
        for index in range(group["replicas"]):
            create(
                site, child(cluster, "v1", "Pod", f"{name}-{group['groupName']}-{index}", group["template"])
            )


def run_workflow(site, manifest):
    """As Argo Workflows: a pod for each container template, with its `metadata` and its `podSpecPatch`."""
    workflow = create(site, manifest)
    for each in workflow["spec"]["templates"]:
        if container := each.get("container"):
            spec = {"containers": [container | {"name": "main"}]} | yaml.safe_load(
                each.get("podSpecPatch", "{}")
            )
            template = {"metadata": each.get("metadata", {}), "spec": spec}
            create(
                site, child(workflow, "v1", "Pod", f"{workflow['metadata']['name']}-{each['name']}", template)
            )
