from hypothesis import given
from hypothesis import strategies as st

from trainingclusters.model.facts import Remote
from trainingclusters.model.identity import Aliases, Identity, identify


def read(project, spelled_as, *, cluster="llm", uid=None):
    remote = Remote(name=f"projects/{spelled_as}/locations/l/clusters/{cluster}", uid=uid)
    return Identity("Vertex", project, "l", cluster), remote


def resolved(*reads):
    aliases = Aliases()
    for each in reads:
        aliases.learn_from_read(*each)
    return {identity.project: aliases.resolve(identity).project for identity, _ in reads}


READS = [
    *(read("demo", "1"), read("1", "1", cluster="other")),  # The provider always answers with the number,
    *(read("2", "prod"), read("prod", "prod")),  # or with the ID,
    *(read("3", "3", uid="u"), read("echo", "echo", uid="u")),  # or as it was asked.
    *(read("4", "4", uid="v"), read("alone", "alone")),
]


@given(st.permutations(READS))
def test_a_project_is_known_by_its_id_in_whatever_order_it_is_read(reads):
    numbers = {"1": "demo", "2": "prod", "3": "echo"}
    assert resolved(*reads) == {each.project: numbers.get(each.project, each.project) for each, _ in READS}


def test_a_record_without_a_fingerprint_joins_a_cluster_only_while_no_other_has_its_id():
    aliases, old = Aliases(), Identity("TIR", None, "Delhi", "42", "n0")
    aliases.learn(old.whole_cluster._replace(fingerprint="a"), None)
    assert aliases.resolve(old) == old._replace(fingerprint="a")
    assert aliases.resolve(old.whole_location) == old.whole_location
    aliases.learn(old._replace(fingerprint="b"), None)
    assert aliases.resolve(old) == old


def test_two_endpoints_whose_clusters_have_one_name_are_two():
    def at(endpoint):
        return identify(
            provider="Slurm", project=None, endpoint=endpoint, location=None, remote=Remote(name="cluster")
        )

    assert at("https://a.example.com") == at("https://A.example.com:443/") != at("https://b.example.com")
