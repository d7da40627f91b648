"""Flags are taken in each form and place in which kubectl takes them."""

import pytest
import typer
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from trainingclusters.cli.app import build_app


class Parsed(Exception):
    pass


def parsed(*words):
    """The values with which the command would run."""

    def stop(**params):
        raise Parsed(params)

    group = typer.main.get_command(build_app(words))
    for command in group.commands.values():
        command.callback = stop
    with pytest.raises(Parsed) as raised:
        group(words, standalone_mode=False)
    return raised.value.args[0]


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        ("fleet -o=json", "fleet --output json"),
        ("fleet -o JSON", "fleet --output json"),
        ("fleet -l=team=ml", "fleet --selector team=ml"),
        ("fleet -lteam=ml", "fleet --selector team=ml"),
        ("fleet -f=source.yaml -f=-", "fleet --filename source.yaml --filename -"),
        ("check -f=source.yaml", "check --filename source.yaml"),
        ("fleet -Ao=json", "fleet --all-namespaces --output json"),
        ("fleet -Aojson", "fleet --all-namespaces --output json"),
        ("fleet -A=true --no-headers=True", "fleet --all-namespaces --no-headers"),
        ("fleet -A --all-namespaces=false", "fleet"),
        ("fleet --all-namespaces -A=0", "fleet"),
        ("fleet -A=false -A", "fleet --all-namespaces"),
        ("topology llm --table=true", "topology llm --table"),
        ("run --leader-elect=true --release-jobs=false", "run --leader-elect --no-release-jobs"),
        ("-o json -l a=b -n=ml --no-headers fleet", "fleet -o json -l a=b -n ml --no-headers"),
        ("-Ao=wide -A=false -f fleet nodes", "nodes -o wide -f fleet"),
        ("-n fleet --context=a show llm", "show llm --namespace fleet --context a"),
    ],
)
def test_each_form_means_what_the_plain_one_does(typed, plain):
    assert parsed(*typed.split()) == parsed(*plain.split())


@pytest.mark.parametrize(("command", "arguments"), [("nodes", "[NAME]"), ("node", "[NAME] [NODE]")])
def test_help_puts_an_optional_argument_in_one_pair_of_brackets(command, arguments):
    usage = CliRunner().invoke(build_app([command]), [command, "-h"]).output.splitlines()[0]
    assert usage.endswith(f"[OPTIONS] {arguments}")


def test_node_without_an_argument_asks_for_the_node():
    result = CliRunner().invoke(build_app(["node"]), ["node"])
    assert (result.exit_code, "Missing argument 'NODE'" in result.output) == (2, True)


def test_false_wins_over_a_variable(monkeypatch):
    monkeypatch.setenv("TRAININGCLUSTERS_LEADER_ELECT", "true")
    assert parsed("run")["leader_elect"]
    assert not parsed("run", "--leader-elect=false")["leader_elect"]


def test_a_switch_refuses_any_other_value():
    with pytest.raises(typer.BadParameter, match="true or false"):
        parsed("fleet", "-A=no")


@given(st.sampled_from(["-n=x", "-A=false", "--no-headers=0", "--"]) | st.text("-=Aol ", min_size=1))
def test_a_value_arrives_unchanged_whatever_it_looks_like(value):
    for words in (["-l", value], [f"-l={value}"], ["-Al", value], [f"--selector={value}"]):
        assert parsed("fleet", *words)["selector"] == value
