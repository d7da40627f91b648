"""Reads by running the user's `scontrol`, which may be behind ssh. No shell is involved."""

import asyncio
import re
import shlex
import tempfile
from contextlib import suppress
from subprocess import DEVNULL
from typing import NamedTuple

from trainingclusters import clock
from trainingclusters.model.base import clip
from trainingclusters.providers.errors import (
    InvalidResponse,
    PermissionDenied,
    ProviderError,
    ProviderUnavailable,
)
from trainingclusters.providers.limits import MAX_LIST_BYTES
from trainingclusters.providers.slurm import wire

# In seconds. It leaves a person time to answer ssh's prompts.
COMMAND_TIMEOUT = 120


class _Output(NamedTuple):
    code: int
    out: bytes
    err: str


class Scontrol:
    identity = "you"

    def __init__(self, command: str) -> None:
        try:
            self._command = shlex.split(command)
        except ValueError:
            raise ProviderUnavailable("The command has a quote that is not closed.") from None
        if not self._command:
            raise ProviderUnavailable("The command is empty. On a login node, it is just: scontrol")

    async def get(self, kind: type[wire.R]) -> wire.R:
        done = await self._run("--json", "--all", "show", kind.resource)
        # Search for the JSON, because a login script may print a greeting first. scontrol can also fail by
        # printing nothing and exiting with 0.
        if (start := re.search(rb'^\{\s*"', done.out, re.MULTILINE)) is None:
            raise await self._error_for(done)
        response = wire.decode(kind, done.out[start.start() :])
        if done.code:
            raise await self._error_for(done)
        return response

    async def topology(self) -> str:
        done = await self._run("show", "topology")
        return "" if done.code else done.out.decode(errors="replace")

    async def _error_for(self, done: _Output) -> ProviderError:
        lines = done.err.strip().splitlines()
        message = f"It said: {clip(' '.join(lines[-3:]), 300)}" if lines else "It said nothing."
        if re.search("(unrecognized|invalid|unknown) option.*json", done.err):
            version = re.search(rb"[0-9]+\.[0-9]+\S*", (await self._run("--version")).out)
            if version:
                return wire.too_old_error(version[0].decode(errors="replace"))
        if re.search("serializer|data_parser", done.err):
            return InvalidResponse(
                f"This Slurm has no JSON plugin: its administrator must install it. {message}"
            )
        if "Access/permission denied" in done.err:
            return PermissionDenied(f"Slurm does not let you see this. {wire.PRIVATE_DATA}")
        if done.code:
            return ProviderUnavailable(f"The command exited with {done.code}. {message}")
        return InvalidResponse(f"The command printed no JSON. It must run scontrol. {message}")

    async def _run(self, *arguments: str) -> _Output:
        # Write to files, because an ssh that stays in the background would hold a pipe open.
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            try:
                child = await asyncio.create_subprocess_exec(
                    *self._command, *arguments, stdin=DEVNULL, stdout=out, stderr=err
                )
            except OSError as error:
                raise ProviderUnavailable(f"Cannot run {self._command[0]}: {error.strerror}.") from None
            ended, deadline = asyncio.ensure_future(child.wait()), clock.monotonic() + COMMAND_TIMEOUT
            try:
                while not ended.done():
                    if clock.monotonic() > deadline:
                        raise ProviderUnavailable(f"The command did not end within {COMMAND_TIMEOUT} s.")
                    await asyncio.wait([ended], timeout=0.2)
                    if out.tell() + err.tell() > MAX_LIST_BYTES:
                        limit = f"{MAX_LIST_BYTES // 2**20} MiB"
                        raise InvalidResponse(f"The command printed more than {limit}, which is the limit.")
            finally:
                with suppress(ProcessLookupError):
                    child.kill()
                code = await ended
            out.seek(0)
            err.seek(max(0, err.tell() - 4096))
            return _Output(code, out.read(), err.read().decode(errors="replace"))
