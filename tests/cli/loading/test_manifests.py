import base64
import json
from contextlib import suppress

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from tests.programs import kubectl_reads
from trainingclusters.cli.loading.manifests import MAX_BYTES, parse_manifests, read_manifests
from trainingclusters.cli.loading.validation import local_sources
from trainingclusters.errors import Fatal
from trainingclusters.sandbox.manifests import secret, source

SOURCE_ = source("s", "TIR")
SECRET = secret("s", {"api_key": "key", "auth_token": "hunter2"})
CLEAN = yaml.safe_dump_all([SOURCE_, SECRET])
LIST = {"apiVersion": "v1", "kind": "List", "items": [SOURCE_, SECRET]}
ENCODED = {
    "api_key": base64.b64encode(b"old").decode(),
    "auth_token": base64.encodebytes(b"hunter2").decode(),
}


def read(content):
    return local_sources(parse_manifests(content.encode() if isinstance(content, str) else content))


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        f"# A comment\n---\n---\n{CLEAN}---\n",
        CLEAN + "---\napiVersion: v1\nkind: ConfigMap\ndata: {a: =, b: 2026-13-01}",
        yaml.safe_dump(LIST),
        json.dumps(LIST, indent="\t"),
        yaml.safe_dump_all([SECRET | {"data": ENCODED, "stringData": {"api_key": "key"}}, SOURCE_]),
        yaml.safe_dump_all([SOURCE_, SECRET | {"metadata": {"name": "s"}}]),
        CLEAN.replace("spec:\n", "spec:\n  interval:\n"),
        CLEAN.replace("provider: TIR", "provider:\tTIR\t# A comment"),
        "\n".join(map(json.dumps, [SOURCE_, SECRET])),
        json.dumps(LIST).encode("utf-16"),
        "\ufeff" + CLEAN.replace("---\n", "---\n\ufeff"),
        CLEAN.replace("name: s", "name: &name s"),
        yaml.safe_dump_all(
            [SOURCE_, LIST | {"kind": "SecretList", "items": [SECRET | {"apiVersion": None, "kind": None}]}]
        ),
    ],
    ids=range(16),
)
def test_a_file_as_people_save_it_reads_as_a_clean_one(content):
    (found,) = read(content)
    assert [found] == read(CLEAN)
    assert (found.name, found.secret) == ("s", {"api_key": b"key", "auth_token": b"hunter2"})


def test_a_whole_number_with_a_point_is_an_integer_as_for_kubectl():
    assert read(CLEAN.replace("spec:\n", "spec:\n  tir: {activeIam: 7.0}\n"))[0].spec.tir.active_iam == 7


def test_a_secret_of_another_namespace_is_not_used():
    elsewhere = SECRET | {"metadata": {"name": "s", "namespace": "other"}}
    assert read(yaml.safe_dump_all([SOURCE_, elsewhere]))[0].secret is None


def test_f_takes_a_directory_and_a_list_as_for_kubectl(tmp_path):
    for name in ("b.yml", "a.yaml", "c.json", "notes.txt", "deeper/d.yaml"):
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(source(path.stem, "TIR")))
    value = f"{tmp_path},{tmp_path}/notes.txt"
    names = [each["metadata"]["name"] for each in read_manifests([value])]
    assert names == ["a", "b", "c", "notes"]
    assert names == kubectl_reads(value, "--output=jsonpath={.metadata.name} ").split()


@pytest.mark.parametrize(
    ("name", "cause"), [("", "empty name"), ("https://a.invalid/s.yaml", "takes no URL")]
)
def test_a_name_that_is_no_file_gets_its_cause(name, cause):
    with pytest.raises(Fatal, match=cause):
        read_manifests([name])


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "found nothing"),
        (yaml.safe_dump(SECRET), "found only Secret"),
        (CLEAN.replace("---\n", ""), "put --- between"),
        (CLEAN.replace("  provider", "\tprovider"), "not tabs"),
        (f"```yaml\n{CLEAN}```", "line 1, .* remove the ```"),
        (CLEAN.replace("apiVersion: ", "apiVersion:\xa0"), "no-break space"),
        (CLEAN.replace("hunter2", "*hunter2"), "line 20, .* Quote text that begins with [*]"),
        (CLEAN.replace("hunter2", "!hunter2 x"), "line 20, .* Quote text that begins with !"),
        (CLEAN.replace("hunter2", "{{ .Values.hunter2 }}"), "line 20, .* Fill in a template"),
        (CLEAN.replace("hunter2", "!!int hunter2"), "does not fit"),
        (CLEAN.replace("hunter2", "[hunter2]"), "mapping of strings"),
        (CLEAN.replace("auth_token: hunter2", "auth_token:hunter2: [1]"), "mapping of strings"),
        (CLEAN.replace("stringData", "data"), "not base64"),
        (CLEAN.replace("stringData", "stringdata"), "stringdata: unknown field"),
        (CLEAN.replace("kind: Tr", "Kind: Tr"), "needs apiVersion and kind"),
        (CLEAN.replace("TrainingClusterSource", "trainingclustersource"), "no kind trainingclustersource"),
        (CLEAN.replace("secretRef", "secret_ref"), "spec.secret_ref: unknown field"),
        (CLEAN.replace("spec:\n", "spec:\n  suspend: 'no'\n"), "spec.suspend: must be true or false without"),
        (
            CLEAN.replace("spec:\n", "spec:\n  details: [audit]\n"),
            "spec.details.0: must be one of Instances, ",
        ),
        (CLEAN.replace("- Delhi", "- Delhi\n  - Delhi"), "spec.locations: has a value twice$"),
        (CLEAN.replace("- Delhi", "- 1"), "spec.locations.0: must be a string, [^;]*$"),
        (
            CLEAN.replace("spec:\n", "spec:\n  discovery: {template: {readiness: {minReadyNodes: 0.5}}}\n"),
            "valid: [a-z.]*minReadyNodes: must be a number, or a share such as 90%$",
        ),
        (b"# caf\xe9\n" + CLEAN.encode(), "Save it as UTF-8"),
        ("&a [*a]", "no anchor before it"),
        ("- " * 200_000, "nested too deeply"),
        ("[" * 200_000, "nested too deeply"),
        # The error at its end is not reached.
        ("a: [" + "1," * 1_900_000 + "}", "over 500,000 values"),
        (BOMB, "an alias repeats"),
        (" " * (MAX_BYTES + 1), "4 MiB"),
    ],
    ids=lambda each: str(each)[:24],
)
def test_a_broken_file_gets_its_cause_and_none_of_its_secret(content, cause):
    with pytest.raises(Fatal, match=cause) as raised:
        read(content)
    assert "hunter2" not in str(raised.value)


@given(st.data())
def test_damage_gives_a_source_or_a_message(data):
    at = data.draw(st.integers(0, len(CLEAN)))
    damage = data.draw(st.text(" \n\t:-[]{}&*!|>'\"#%?0a", max_size=4))
    with suppress(Fatal):
        assert all(each.spec.provider == "TIR" for each in read(CLEAN[:at] + damage + CLEAN[at + 2 :]))
