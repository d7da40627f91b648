"""A real Prometheus with the chart's rules."""

from datetime import UTC, datetime

import httpx
import yaml

from tests.e2e.site import eventually
from tests.programs import only, render
from tests.support.tools import tool
from trainingclusters.sandbox.processes import LOOPBACK, Process, free_port

RUNBOOK = "https://git.example.com/runbook.md"
# What a ServiceMonitor adds, and what other kinds of service discovery do.
TARGET_LABELS = {"namespace": "ops"} | dict.fromkeys(
    ("service", "pod", "container", "endpoint", "node", "location", "cluster", "project_id"), "target"
)
# In place of each rule's `for`. It spans several scrapes, so an alert whose labels keep changing never fires.
SHORT_FOR = "2s"


def rules_of(objects):
    return [rule for group in only("PrometheusRule", objects)["spec"]["groups"] for rule in group["rules"]]


class Prometheus(Process):
    def __init__(self, directory, target, *, alertmanager=None):
        objects = render(prometheusRule={"enabled": True, "heldForHours": 0.0001, "runbookURL": RUNBOOK})
        for rule in rules_of(objects):
            rule["for"] = SHORT_FOR
        self.fired = set()
        self.rules = only("PrometheusRule", objects)["spec"]
        (directory / "rules.yaml").write_text(yaml.safe_dump(self.rules))
        job = {
            "job_name": only("Service", objects)["metadata"]["name"],
            "static_configs": [{"targets": [target], "labels": TARGET_LABELS}],
        }
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "500ms"},
            "rule_files": ["rules.yaml"],
            "scrape_configs": [job],
        }
        if alertmanager:
            config["alerting"] = {"alertmanagers": [{"static_configs": [{"targets": [alertmanager]}]}]}
        (directory / "prometheus.yaml").write_text(yaml.safe_dump(config))
        address = f"{LOOPBACK}:{free_port()}"
        self.http = httpx.Client(base_url=f"http://{address}/api/v1", trust_env=False, timeout=30)
        flags = {
            "config.file": directory / "prometheus.yaml",
            "storage.tsdb.path": directory / "data",
            "web.listen-address": address,
        }
        command = [tool("prometheus"), *(f"--{name}={value}" for name, value in flags.items())]
        super().__init__(command, log=directory / "prometheus.log", env={})
        self.wait_until(lambda: "Server is ready" in self.tail())

    def get(self, path, **params):
        reply = self.http.get(path, params=params)
        assert reply.is_success, reply.text
        return reply.json()["data"]

    def values(self, query):
        return sorted(float(each["value"][1]) for each in self.get("query", query=query)["result"])

    def alerts(self, **labels):
        """Pending and firing, as of an evaluation that began after this call did."""
        asked = datetime.now(UTC)

        def evaluated():
            groups = self.get("rules")["groups"]
            return all(datetime.fromisoformat(each["lastEvaluation"]) > asked for each in groups) and groups

        rules = [rule for group in eventually(evaluated) for rule in group["rules"]]
        assert {rule["health"] for rule in rules} == {"ok"}
        return [each for rule in rules for each in rule["alerts"] if labels.items() <= each["labels"].items()]

    def summary(self, name, /, **labels):
        """Waits for the alert to fire. There must be one, with the labels by which it is routed."""

        def firing():
            alerts = self.alerts(alertname=name, **labels)
            return alerts if any(each["state"] == "firing" for each in alerts) else None

        (alert,) = eventually(firing, explain=self.alerts)
        assert alert["labels"]["namespace"] == "ops"
        assert "resource_namespace" in alert["labels"] or name == "TrainingClustersOperatorDown"
        self.fired.add(name)
        return alert["annotations"]["summary"]
