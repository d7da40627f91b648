"""Replies written from the API definitions, and ways to damage them."""

import copy

from hypothesis import strategies as st

SCRIPT = "export TOKEN=MARKER"
TIME = "2026-03-01T12:00:00.123456789Z"

VERTEX = {
    "name": "projects/1/locations/us-central1/modelDevelopmentClusters/llm",
    "labels": {"team": "research"},
    "createTime": TIME,
    "network": {"network": "projects/1/global/networks/net"},
    "nodePools": [
        {
            "id": "a4",
            "zone": "us-central1-b",
            "machineSpec": {"machineType": "a4-highgpu-8g", "reservationAffinity": {"values": ["r"]}},
            "scalingSpec": {"minNodeCount": "2", "maxNodeCount": 4},
            "lustres": ["instances/scratch", "instances/data"],
            "startupScript": SCRIPT,
        },
        {"id": "head", "machineSpec": {"machineType": "n2-standard-8"}, "filestores": ["instances/home"]},
    ],
    "orchestratorSpec": {
        "slurmSpec": {
            "loginNodePoolId": "head",
            "homeDirectoryStorage": "instances/home",
            "partitions": [{"id": "z", "nodePoolIds": ["a4", "head"]}, {"id": "a"}],
            "prologBashScripts": [SCRIPT],
        }
    },
    "clusterStatus": {
        "state": "ERROR",
        "error": {"code": 8, "message": "Out of capacity"},
        "nodesStatus": [
            {
                "instanceName": "zones/us-central1-b/instances/llm-a4-0",
                "instanceId": "7000000000000000001",
                "nodePoolId": "a4",
                "nodeState": "RUNNING",
                "lastUpdateTime": TIME,
                "physicalHost": {"blockId": "b", "subblockId": "s", "hostId": "h"},
            },
            {"instanceName": "llm-login-001", "nodePoolId": "head", "nodeState": "PREPARING"},
        ],
    },
    "clusterEvents": [
        {"eventTime": TIME, "eventType": "VM_REBOOT"},
        {"eventTime": TIME, "eventMessage": "x"},
    ],
}
DIRECTOR = {
    "name": "projects/p/locations/us-central1/clusters/llm",
    "createTime": TIME,
    "computeResources": {
        "r": {
            "config": {
                "newReservedInstances": {"reservation": "projects/p/zones/us-central1-a/reservations/r"}
            }
        }
    },
    "networkResources": {"n": {"network": {"network": "net"}}},
    "storageResources": {"b": {"config": {"existingBucket": {"bucket": "data"}}}},
    "orchestrator": {
        "slurm": {
            "nodeSets": [
                {
                    "id": "gpu",
                    "computeId": "r",
                    "staticNodeCount": "2",
                    "maxDynamicNodeCount": "2",
                    "storageConfigs": [{"id": "b", "localMount": "/data"}],
                    "computeInstance": {"startupScript": SCRIPT},
                },
                {
                    "id": "burst",
                    "maxDynamicNodeCount": "8",
                    "storageConfigs": [{"id": "b", "localMount": "/b"}],
                },
            ],
            "partitions": [{"id": "all", "nodeSetIds": ["gpu", "burst"]}],
            "loginNodes": {
                "count": "1",
                "instances": [{"instance": "i/llm-login-001"}],
                "startupScript": SCRIPT,
            },
            "epilogBashScripts": [SCRIPT],
        }
    },
}

_BLOCK = "projects/p/zones/us-central1-b/reservations/r/reservationBlocks/b"
WITHOUT_SLURM = DIRECTOR | {
    "computeResources": {"r": {"config": {"newReservedInstances": {"reservationBlock": _BLOCK}}}},
    "orchestrator": {
        "computeEngine": {
            "managedInstanceGroups": {
                "gpu": {
                    "computeId": "r",
                    "targetSize": "2",
                    "instanceGroupManager": "projects/p/zones/us-central1-b/instanceGroupManagers/made",
                    "storageConfigs": [{"id": "b", "localMount": "/data"}],
                    "startupScript": SCRIPT,
                }
            },
            "existingInstances": {
                "gpu": {"reservationSubBlock": f"{_BLOCK}/reservationSubBlocks/s"},
                "wide": {
                    "regionInstanceGroupManager": "projects/p/regions/us-central1/instanceGroupManagers/wide"
                },
            },
        }
    },
}


def node(name="llm-gpu-0", state="ACTIVE", flags=("IDLE",), machine="a4-highgpu-8g", **more):
    return {
        "name": f"clusters/llm/nodes/{name}",
        "state": state,
        "slurmDetails": {"states": list(flags), "nodeset": name.split("-")[1], "comment": SCRIPT},
        "computeEngineDetails": {"instance": f"instances/{name}", "machineType": machine},
        **more,
    }


VM = {
    "id": "1",
    "name": "llm-tpu-0",
    "status": "RUNNING",
    "machineType": "machineTypes/ct6e-standard-4t",
    "metadata": {"items": [{"key": "startup-script", "value": SCRIPT}]},
    "networkInterfaces": [
        {"name": "nic1", "networkIP": "192.168.0.1"},
        {"name": "nic0", "networkIP": "10.0.0.1"},
    ],
    "resourceStatus": {
        "physicalHostTopology": {
            "block": "b",
            "subBlock": "s",
            "host": None,
            "additionalAttributes": {"acceleratorTopologyIds": {"4x4": "small", "16x16": "large"}},
        },
        "upcomingMaintenance": {
            "type": "SCHEDULED",
            "startTimeWindow": {"earliest": "2026-03-01T05:00:00-07:00"},
        },
    },
}

ANY_JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=8)
    | st.sampled_from(["\ud800", "9" * 30, "0001-01-01T00:00:00+10:00", "2026-03-01", "\x1b[2J", "/"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3),
    max_leaves=4,
)


def _slots(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _slots(value[key])


@st.composite
def damaged(draw, document):
    """The document with a few values, at any depth, replaced by arbitrary JSON."""
    document = copy.deepcopy(document)
    slots = list(_slots(document))
    for position in draw(st.lists(st.integers(0, len(slots) - 1), min_size=1, max_size=3)):
        parent, key = slots[position]
        parent[key] = draw(ANY_JSON)
    return document


def shuffled(value, random):
    """Shuffles every list but the partitions, because the first of those is the default."""
    if isinstance(value, dict):
        items = random.sample(list(value.items()), len(value))
        return {key: each if key == "partitions" else shuffled(each, random) for key, each in items}
    if isinstance(value, list):
        return [shuffled(each, random) for each in random.sample(value, len(value))]
    return value
