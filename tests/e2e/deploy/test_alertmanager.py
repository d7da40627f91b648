"""The example's routing, from a running operator through Prometheus and Alertmanager to a webhook."""

import json
import re
from datetime import UTC, datetime

import yaml

from tests import servers
from tests.e2e.deploy.prometheus import RUNBOOK, Prometheus, rules_of
from tests.e2e.site import Site, eventually
from tests.programs import EXAMPLES, render
from trainingclusters.sandbox import manifests
from trainingclusters.sandbox.processes import LOOPBACK, Process, free_port

EXAMPLE = (EXAMPLES / "alertmanager/alertmanager.yaml").read_text()


def write_config(directory, *, team, webhook):
    """The example, with the test's namespace and webhooks, and without its delays."""
    text = EXAMPLE.replace("/etc/alertmanager/secrets/slack", str(directory))
    config = yaml.safe_load(text.replace("resource_namespace = research", f"resource_namespace = {team}"))
    config["route"] |= {"group_wait": "0s", "group_interval": "1s"}
    for receiver in config["receivers"]:
        (directory / receiver["name"]).write_text(f"http://{LOOPBACK}:{webhook.port}/{receiver['name']}\n")
    (path := directory / "alertmanager.yaml").write_text(yaml.safe_dump(config))
    return path


def test_the_example_routes_only_alerts_that_exist():
    (names,) = re.findall(r'alertname =~ "(.*)"', EXAMPLE)
    assert set(names.split("|")) < {
        rule["alert"] for rule in rules_of(render(prometheusRule={"enabled": True}))
    }


def test_a_team_hears_of_its_incidents_and_held_work_and_the_platform_of_the_rest(
    alertmanager, own_site, tmp_path
):
    team, messages = own_site, []
    other = Site(plane=team.plane, client=team.client, sim=team.sim, namespace=f"{team.namespace}-other")
    team.kubectl("create", "namespace", other.namespace)
    llm = team.sim.add_cluster("Vertex", "llm")
    llm.fail_node(0)
    llm.suspect_node(1)
    for site in (team, other):
        site.source()
    team.plane.apply(manifests.job("pretrain", "typo", namespace=team.namespace))
    operator = team.start(f"--namespace={other.namespace}", "--release-jobs")

    def receive(request):
        (message,) = json.loads(request.body)["attachments"]
        messages.append((request.path, message["title"], message.get("title_link"), message["text"]))
        return 200, {"ok": True}

    def heard(channel, title, *words):
        def matches(message):
            return message[:2] == (f"/{channel}", title) and all(each in message[3] for each in words)

        return eventually(
            lambda: next(filter(matches, messages), None), explain=lambda: (messages, server.tail())
        )

    address = f"{LOOPBACK}:{free_port()}"
    with servers.recorder(answer=receive) as webhook:
        flags = {
            "config.file": write_config(tmp_path, team=team.namespace, webhook=webhook),
            "storage.path": tmp_path / "alertmanager",
            "web.listen-address": address,
            "cluster.listen-address": "",
        }
        command = [*alertmanager, *(f"--{name}={value}" for name, value in flags.items())]
        with (
            Process(command, log=tmp_path / "alertmanager.log", env={}) as server,
            Prometheus(tmp_path, operator.address, alertmanager=address) as prometheus,
            prometheus.http,
        ):
            server.wait_until(lambda: "Listening on" in server.log.read_text())
            unhealthy = "Vertex cluster llm in us-central1 has 1 unhealthy node(s)."
            _, _, link, _ = heard("research", "TrainingNodesUnhealthy is firing", unhealthy)
            assert link == f"{RUNBOOK}#trainingnodesunhealthy"
            heard("research", "TrainingWorkHeld is firing", "has waited for typo")
            heard(
                "platform", "TrainingNodesUnhealthy is firing", f"[firing in {other.namespace}] {unhealthy}"
            )
            heard("platform", "TrainingNodesSuspect is firing", f"{team.namespace}]", f"{other.namespace}]")

            # The rules take two minutes to resolve, so this alert is sent by hand.
            alert = {"labels": {"alertname": "Ended"}, "annotations": {"summary": "<!channel> & co"}}
            alerts = f"http://{address}/api/v2/alerts"
            prometheus.http.post(alerts, json=[alert]).raise_for_status()
            heard("platform", "Ended is firing", "&lt;!channel> &amp; co")
            prometheus.http.post(
                alerts, json=[alert | {"endsAt": datetime.now(UTC).isoformat()}]
            ).raise_for_status()
            heard("platform", "Ended is resolved")
    assert not [text for path, _, _, text in messages if path == "/research" and other.namespace in text]
    other.clear()
