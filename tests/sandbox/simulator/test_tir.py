from trainingclusters.sandbox.simulator.model import Plan, Workload


def test_clusters_are_paged_by_account_and_location(sim, tir):
    def read(**params):
        reply = tir.get("private-cluster/", params=params).json()
        return [c["name"] for c in reply["data"]], reply["total_page_number"], reply["total_count"]

    for name in "abc":
        sim.add_cluster("TIR", name)
    sim.add_cluster("TIR", "invited", project="77")
    assert read(page_no=2, per_page=2) == (["c"], 2, 3)
    assert read(active_iam=77) == (["invited"], 1, 1)
    assert read(location="Chennai") == ([], 1, 0)


def test_plan_and_allocation(sim, tir):
    cluster = sim.add_cluster("TIR", "163", nodes=2, plan=Plan("big", committed_days=30))
    cluster.set_node(0, allocated_gpus=6)
    cluster.set_node(1, raw_state="Occupied")
    sku = tir.get("private-cluster/163/").json()["data"]["sku_details"]
    assert (sku["specs"]["name"], sku["specs"]["gpu_memory"], sku["plan"]["sku_type"]) == (
        "big",
        640,
        "committed",
    )
    nodes = tir.get("private-cluster/163/nodes-info/").json()["data"]
    assert [(node["status"], node["free_gpu"]) for node in nodes] == [("Ready", 2), ("Occupied", 8)]
    monitoring = f"private-cluster/163/nodes-info/{nodes[0]['name']}/"
    assert [tir.get(monitoring, params={"interval": i}).status_code for i in ("1h", "2h")] == [200, 400]
    sim.remove_cluster(cluster)
    assert tir.get("private-cluster/163/").status_code == 404


def test_workloads_by_project_and_service_type(sim, tir):
    def names(path, **params):
        return [item["name"] for item in tir.get(path, params=params).json()["data"]]

    workloads = (Workload("pretrain"), Workload("tune", "vision"), Workload("lab", service_type="notebook"))
    sim.add_cluster("TIR", "163", workloads=workloads)
    assert {
        project["project_name"]: names("distributed_jobs_v2/cluster/", project_id=project["project_id"])
        for project in tir.get("projects/").json()["data"]
    } == {"default": [], "research": ["pretrain"], "vision": ["tune"]}
    assert names("private-cluster/163/deployed_resources/", service_type="notebook") == ["lab"]
    assert tir.get("private-cluster/163/deployed_resources/").status_code == 400


def test_a_failure_can_arrive_inside_a_200(sim, tir):
    sim.fail(500, inside_200=True, times=1)
    reply = tir.get("private-cluster/")
    assert (reply.status_code, reply.json()["code"]) == (200, 500)
