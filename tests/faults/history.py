"""Every version of every object, from etcd itself.

A watch through the API server would lose versions at each restart, as its cache starts empty.
"""

import base64
import json
import queue
import ssl
import threading
import time

import httpx

from tests.faults.checker import Version

# One watch over both and all between them, so that their versions come in the order of storing.
_PREFIXES = (b"/registry/pods/", b"/registry/trainingclusters.dev/")


class History:
    """Follows until etcd stops. What it hands out also goes to versions.jsonl, to explain a failure."""

    def __init__(self, plane):
        self._arrived = queue.SimpleQueue()
        self._journal = plane.directory / "versions.jsonl"
        threading.Thread(target=self._follow, args=[plane], name="history", daemon=True).start()

    def news(self):
        while not self._arrived.empty():
            if isinstance(item := self._arrived.get(), Exception):
                raise RuntimeError("The watch on etcd has ended, so versions would go unchecked.") from item
            with self._journal.open("a") as journal:
                print(json.dumps(vars(item)), file=journal)
            yield item

    def _follow(self, plane):
        tls = ssl.create_default_context(cafile=plane._ca_file)
        tls.load_cert_chain(plane._key_and_cert)
        request = {
            "key": base64.b64encode(_PREFIXES[0]).decode(),
            "range_end": base64.b64encode(_PREFIXES[1] + b"\xff").decode(),
            "start_revision": 1,
            "prev_kv": True,
        }
        try:
            with (
                httpx.Client(base_url=plane._etcd_url, verify=tls, trust_env=False, timeout=None) as client,
                client.stream("POST", "/v3/watch", json={"create_request": request}) as reply,
            ):
                for line in reply.raise_for_status().iter_lines():
                    result = json.loads(line)["result"]
                    if result.get("canceled"):
                        break
                    for event in result.get("events", ()):
                        if not base64.b64decode(event["kv"]["key"]).startswith(_PREFIXES):
                            continue
                        deleted = event.get("type") == "DELETE"
                        body = json.loads(base64.b64decode(event["prev_kv" if deleted else "kv"]["value"]))
                        self._arrived.put(Version(body, time.time(), deleted))
            raise EOFError
        except Exception as error:
            self._arrived.put(error)
