"""A validating admission webhook on loopback, registered with a control plane while it is entered.

def deny(request):
    return {"allowed": False, "status": {"code": 418, "message": f"Not {request['name']}."}}

with Webhook(plane, "team", deny, resources=["trainingclusters/status"], operations=["UPDATE"]):
    ...
"""

import base64
import json
import secrets
import ssl
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

import trustme

from trainingclusters.sandbox.controlplane import ControlPlane
from trainingclusters.sandbox.processes import LOOPBACK, SandboxError

CONFIGURATIONS = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"
PROPAGATION_SECONDS = 30

Document = dict[str, Any]
Review = Callable[[Document], Mapping[str, Any] | None]
"""Maps an AdmissionReview's `request` to its `response`, without the `uid`. None leaves it unanswered."""


def hang(_: Document) -> None:
    """A review that never answers."""


class Webhook:
    """Reviews `operations` on `resources`, of any API group, in one namespace that already exists.

    `review` is called from several threads. If it hangs or raises, the API server refuses the write.
    """

    def __init__(
        self,
        plane: ControlPlane,
        namespace: str,
        review: Review,
        *,
        resources: Sequence[str],
        operations: Sequence[str] = ("CREATE", "UPDATE"),
        timeout_seconds: int = 10,
    ) -> None:
        self.name = f"webhook-{secrets.token_hex(4)}"
        self.requests: list[Document] = []
        """Each request that was put to `review`, oldest first."""
        self._plane = plane
        self._namespace = namespace
        self._review = review
        self._rule = {"apiGroups": ["*"], "resources": list(resources), "operations": list(operations)}
        self._timeout_seconds = timeout_seconds
        self._ca = trustme.CA()
        self._closing = threading.Event()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._client = stack.enter_context(self._plane.client())
            server = stack.enter_context(_Server(self._ca, self._answer))
            threading.Thread(target=server.serve_forever, args=[0.01], name=self.name, daemon=True).start()
            stack.callback(server.shutdown)
            stack.callback(self._closing.set)
            created = self._client.post(CONFIGURATIONS, json=self._configuration(server.server_port))
            if created.is_error:
                raise SandboxError(f"Cannot register the webhook: {created.text}")
            stack.callback(self._unregister)
            self._wait(in_force=True)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _unregister(self) -> None:
        self._client.delete(f"{CONFIGURATIONS}/{self.name}").raise_for_status()
        self._wait(in_force=False)

    def _configuration(self, port: int) -> Document:
        def webhook(path: str, rule: Document, **fields: Any) -> Document:
            return {
                "name": f"{path}.{self.name}.example.com",
                "clientConfig": {
                    "url": f"https://{LOOPBACK}:{port}/{path}",
                    "caBundle": base64.b64encode(self._ca.cert_pem.bytes()).decode(),
                },
                "rules": [rule | {"apiVersions": ["*"], "scope": "Namespaced"}],
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": self._namespace}},
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "failurePolicy": "Fail",
                **fields,
            }

        # The API server loads a configuration whole, some time after storing it. The second webhook
        # refuses one marked ConfigMap, which shows when that has happened without calling `review`.
        probe = {"apiGroups": [""], "resources": ["configmaps"], "operations": ["CREATE"]}
        return {
            "metadata": {"name": self.name},
            "webhooks": [
                webhook(
                    "review",
                    self._rule,
                    timeoutSeconds=self._timeout_seconds,
                    objectSelector={"matchExpressions": [{"key": "probe", "operator": "DoesNotExist"}]},
                ),
                webhook("probe", probe, objectSelector={"matchLabels": {"probe": self.name}}),
            ],
        }

    def _wait(self, *, in_force: bool) -> None:
        path = f"/api/v1/namespaces/{self._namespace}/configmaps?dryRun=All"
        probe = {"metadata": {"name": "probe", "labels": {"probe": self.name}}}
        deadline = time.monotonic() + PROPAGATION_SECONDS
        while True:
            reply = self._client.post(path, json=probe)
            if (f'{self.name}.example.com\\" denied' in reply.text) == in_force:
                return
            if time.monotonic() > deadline:
                state = "not yet" if in_force else "still"
                raise SandboxError(f"The webhook is {state} in force. Its probe got: {reply.text}")
            time.sleep(0.02)

    def _answer(self, path: str, request: Document) -> Mapping[str, Any] | None:
        if path.startswith("/probe"):
            return {"allowed": False}
        self.requests.append(request)
        if (response := self._review(request)) is None:
            self._closing.wait(self._timeout_seconds + 1)  # By then the API server has given up.
        return response


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, ca: trustme.CA, answer: Callable[[str, Document], Mapping[str, Any] | None]) -> None:
        super().__init__((LOOPBACK, 0), _Handler)
        self.answer = answer
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        ca.issue_cert(LOOPBACK).configure_cert(tls)
        # Each connection's own thread shakes hands, so that none holds up the next.
        self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(OSError):  # The API server drops a connection when it stops waiting.
            super().handle()

    def do_POST(self) -> None:
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        if (response := self.server.answer(self.path, request)) is None:
            return
        body = json.dumps(review | {"response": {"uid": request["uid"], **response}}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass
