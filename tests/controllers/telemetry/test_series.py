from datetime import timedelta
from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from tests.controllers.rig import Rig, failed, node, snapshot
from trainingclusters.controllers.telemetry.series import REMOTE_LABELS, Row, exposition
from trainingclusters.kube.summary import summarize

SUMMARY = summarize(Rig().see(snapshot([failed(0), node(1)])).status)


@given(st.text('a"\\\nn{},= é'))
def test_the_text_is_what_the_client_library_would_write(text):
    labels = dict.fromkeys(("source", "name", *REMOTE_LABELS), text)
    row = Row(labels=labels, summary=SUMMARY, age=timedelta(days=40), stale_after=timedelta(days=50))
    ours = b"".join(exposition(sources=[row], clusters=[row]))
    families = list(text_string_to_metric_families(ours.decode()))
    assert {sample.labels["project"] for family in families for sample in family.samples} == {text}
    assert generate_latest(SimpleNamespace(collect=lambda: families)) == ours
