"""The sandbox's simulator, with fault injection, a request log and credentials that can be revoked.

    with Simulator() as sim:
        sim.fail(429, service="aiplatform", retry_after=2, times=1)
        sim.access.deny("compute.instances.list")
        sim.options.page_size = 2
        ...
        assert sim.traffic.count(service="aiplatform", action="get") == 0
        assert not sim.traffic.mutations

`faults` lists what can go wrong with a request, `access` takes permissions away, and `traffic` is the log.
"""

import asyncio
import time
from contextlib import suppress
from typing import Any

from aiohttp import web

from tests.support.access import RevocableAccess
from tests.support.faults import FaultKind, InjectedFault
from tests.support.traffic import LoggedRequest, Traffic
from trainingclusters.sandbox.simulator import server
from trainingclusters.sandbox.simulator.model import Provider
from trainingclusters.sandbox.simulator.wire import Call, Reply

PADDING = b" " * 2**20


class Simulator(server.Simulator):
    access_type = RevocableAccess
    access: RevocableAccess

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.traffic = Traffic()
        self._faults: list[InjectedFault] = []

    def fail(self, how: int | FaultKind = 503, **rule: Any) -> InjectedFault:
        """Inject a fault. Keywords are fields of `InjectedFault`; the oldest matching rule wins."""
        fault = InjectedFault(how=how, **rule)
        with self.lock:
            self._faults.append(fault)
        return fault

    def outage(self, provider: Provider, how: int | FaultKind = 503) -> InjectedFault:
        """Fail every request to a provider's cluster API, until the returned fault is cleared."""
        return self.fail(how, service=server.SERVICES[provider])

    def clear_faults(self) -> None:
        with self.lock:
            for fault in self._faults:
                fault.clear()

    def answer(self, call: Call) -> tuple[Reply, InjectedFault | None]:
        """Build the reply and log the request. Also returns the fault that applies to it, if one does."""
        with self.lock:
            fault = None if call.is_write else self._matching_fault(call)
            reply = (
                fault.reply(call, lambda: self._gateway.serve(call)) if fault else self._gateway.serve(call)
            )
            request = LoggedRequest(
                time=time.monotonic(),
                method=call.method,
                service=call.service,
                action=call.action,
                project=call.project,
                path=call.path,
                query={name: values for name, values in call.query.items() if name != "apikey"},
                body=call.body if call.service == "logging" else {},
                identity=self.access.identity(call),
                status=0 if fault and fault.how in ("hang", "disconnect") else reply.status,
            )
            self.traffic.record(request, mutation=call.is_write)
            return reply, fault

    def _matching_fault(self, call: Call) -> InjectedFault | None:
        self._faults = [fault for fault in self._faults if not fault.cleared]
        for fault in self._faults:
            if fault.matches(call):
                fault.hits += 1
                return fault
        return None

    async def _respond(self, request: web.BaseRequest, call: Call) -> web.StreamResponse:
        reply, fault = self.answer(call)
        if fault:
            await asyncio.sleep(fault.delay)
            if fault.how in ("hang", "disconnect", "cut", "oversized"):
                return await _send_broken_response(request, reply, fault)
        return server.response(reply)


async def _send_broken_response(
    request: web.BaseRequest, reply: Reply, fault: InjectedFault
) -> web.StreamResponse:
    headers = {"Content-Type": reply.content_type, **reply.headers}
    response = web.StreamResponse(status=reply.status, headers=headers)
    if fault.how == "oversized":
        await response.prepare(request)
        await response.write(reply.body)
        with suppress(ConnectionError):  # The client may close the connection at its size limit.
            for sent in range(len(reply.body), fault.size, len(PADDING)):
                await response.write(PADDING[: fault.size - sent])
        return response
    if fault.how == "cut":
        response.content_length = len(reply.body)
        await response.prepare(request)
        await response.write(reply.body[: len(reply.body) // 2])
    while fault.how == "hang" and not fault.cleared:
        await asyncio.sleep(0.05)
    if request.transport:
        request.transport.close()
    return response
