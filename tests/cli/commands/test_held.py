from dataclasses import replace
from functools import partial

from tests.cli.commands.test_fleet import EXPIRED, NOT_READY, cluster, found, room
from tests.cli.samples import at, draw
from tests.controllers.workload.test_decide import ACCELERATORS, FALLBACKS, pod
from trainingclusters.cli.commands.held import build_held, names, render


def asking(name, accelerators=None, *, cluster="a", fallbacks="", **fields):
    annotations = {FALLBACKS: fallbacks} | ({ACCELERATORS: str(accelerators)} if accelerators else {})
    labels = {"trainingclusters.dev/wait-for": cluster}
    return pod(name, annotations=annotations, labels=labels, namespace="default", **fields)


def clusters(*more):
    return found(cluster("a", namespace="default", room=room("H100", 8, 8, 0, 0)), *more)


def reasons(document):
    return {each.name: (each.position, *(one.reason for one in each.clusters)) for each in document.items}


def test_positions_and_what_each_group_lacks():
    pods = [
        asking("p0", 64),
        asking("p1", 8, cluster="typo", fallbacks="a"),
        asking("p2", "lots"),
        *(asking(f"p3{n}", 24, fallbacks="b", owner="train") for n in range(2)),
        asking("p4", 8),
        asking("p5"),
    ]
    document = build_held(clusters(cluster("b", namespace="default", **NOT_READY)), pods)
    assert reasons(document) == {
        "p0": (None, "TooSmall"),
        "p1": (None, "NotFound", "BadInput"),
        "p2": (None, "BadInput"),
        "train": (1, "NoRoom", "Updating"),
        "p4": (2, "BehindOlderWork"),
        "p5": (None, "Pending"),
    }
    assert [each.message for each in document.items[3].clusters] == ["16 of 24 are free", "Updating"]
    assert list(names(document))[3:5] == ["pod/p30", "pod/p31"]
    assert "there is no TrainingCluster typo" in draw(document, partial(render, namespaces=False))
    assert [each.name for each in build_held(clusters(), pods, only={("default", "b")}).items] == ["train"]


def test_a_claim_through_another_object_takes_room():
    claim = {"group": "g", "podUID": "p", "accelerators": 8, "time": at(), "until": at(minutes=5)}
    (item,) = build_held(clusters(cluster("twin", of="a", claims=[claim])), [asking("p", 16)]).items
    assert item.clusters[0].message == "8 of 16 are free"


def test_a_dead_operator_is_named_as_the_cause():
    document = build_held(found(cluster("a", namespace="default", **EXPIRED)), [asking("p")])
    assert (reasons(document), [each.reason for each in document.warnings]) == (
        {"p": (None, "Expired")},
        ["Expired"],
    )


def test_an_object_that_is_being_deleted_counts_as_gone_as_it_does_for_the_operator():
    going = cluster("a", namespace="default", room=room("H100", 8))
    going = replace(going, meta=replace(going.meta, deleting=True))
    assert reasons(build_held(found(going), [asking("p", 8)])) == {"p": (None, "NotFound")}
