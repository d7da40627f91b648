import pytest
from hypothesis import given

from tests.providers.tir.invented import JSON, damaged, envelope, node, success
from trainingclusters.model.facts import Workload
from trainingclusters.providers.errors import InvalidResponse
from trainingclusters.providers.tir.workloads import parse_projects, parse_service, parse_training_cluster

TRAINING = {"id": 1, "name": "a", "no_of_nodes": 1, "no_of_gpu": "8", "private_cloud_id": 42}


def test_a_project_without_a_name_goes_by_its_id():
    projects = [{"project_id": 1, "project_name": "vision"}, {"project_id": 2}]
    assert parse_projects(envelope(success(projects))) == {"1": "vision", "2": "2"}


@pytest.mark.parametrize("projects", [[{"project_name": "a"}], [{"project_id": n} for n in range(1001)], {}])
def test_projects_that_cannot_all_be_asked_are_an_error(projects):
    with pytest.raises(InvalidResponse):
        parse_projects(envelope(success(projects)))


def test_a_service_gives_only_self_evident_keys():
    item = node("lab", project_id=7, gpu=4, url="https://example.com")
    assert parse_service(item, cluster_id="42", kind="notebook") == (
        "42",
        Workload(kind="notebook", name="lab", status="Ready", project="7"),
    )


@given(JSON | damaged(TRAINING))
def test_any_item_can_be_stored(item):
    for _, found in (
        parse_training_cluster(item, project="p"),
        parse_service(item, cluster_id="1", kind="k"),
    ):
        assert Workload.model_validate_json(found.to_json()) == found
