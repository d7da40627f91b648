"""Reads by running the user's `scontrol`, which may be behind ssh. No shell is involved."""

import asyncio
import re
import shlex
import tempfile
from contextlib import suppress
from subprocess import DEVNULL, PIPE
from typing import NamedTuple

from trainingclusters.api.base import clip
from trainingclusters.providers.errors import (
    InvalidResponse,
    PermissionDenied,
    ProviderError,
    ProviderUnavailable,
)
from trainingclusters.providers.limits import MAX_LIST_BYTES
from trainingclusters.providers.slurm import wire

# Long enough for a person to answer ssh's prompts.
COMMAND_SECONDS = 120


class _Output(NamedTuple):
    code: int
    out: bytes
    err: str


class Scontrol:
    identity = "you"

    def __init__(self, command: str) -> None:
        try:
            self._words = shlex.split(command)
        except ValueError:
            raise ProviderUnavailable("The command has a quote that is not closed.") from None
        if not self._words:
            raise ProviderUnavailable("The command is empty. On a login node, it is just: scontrol")

    async def get(self, kind: type[wire.D]) -> wire.D:
        done = await self._run("--json", "--all", "show", kind.resource)
        # A login script may greet the user first. And scontrol can fail, print nothing, and exit with 0.
        if (start := re.search(rb'^\{\s*"', done.out, re.MULTILINE)) is None:
            raise await self._failure(done)
        document = wire.decode(kind, done.out[start.start() :])
        if done.code:
            raise await self._failure(done)
        return document

    async def topology(self) -> str:
        done = await self._run("show", "topology")
        return "" if done.code else done.out.decode(errors="replace")

    async def _failure(self, done: _Output) -> ProviderError:
        lines = done.err.strip().splitlines()
        said = f"It said: {clip(' '.join(lines[-3:]), 300)}" if lines else "It said nothing."
        if re.search("(unrecognized|invalid|unknown) option.*json", done.err):
            version = re.search(rb"[0-9]+\.[0-9]+\S*", (await self._run("--version")).out)
            if version:
                return wire.too_old(version[0].decode(errors="replace"))
        if re.search("serializer|data_parser", done.err):
            return InvalidResponse(
                f"This Slurm has no JSON plugin: its administrator must install it. {said}"
            )
        if "Access/permission denied" in done.err:
            return PermissionDenied(f"Slurm does not let you see this. {wire.PRIVATE_DATA}")
        if done.code:
            return ProviderUnavailable(f"The command exited with {done.code}. {said}")
        return InvalidResponse(f"The command printed no JSON. It must run scontrol. {said}")

    async def _run(self, *arguments: str) -> _Output:
        with tempfile.TemporaryFile() as errors:
            try:
                child = await asyncio.create_subprocess_exec(
                    *self._words, *arguments, stdin=DEVNULL, stdout=PIPE, stderr=errors, limit=2**20
                )
            except OSError as error:
                raise ProviderUnavailable(f"Cannot run {self._words[0]}: {error.strerror}.") from None
            try:
                async with asyncio.timeout(COMMAND_SECONDS):
                    assert child.stdout
                    out, code = await _read(child.stdout), await child.wait()
            except TimeoutError:
                raise ProviderUnavailable(f"The command did not end within {COMMAND_SECONDS} s.") from None
            finally:
                with suppress(ProcessLookupError):
                    child.kill()
            errors.seek(max(0, errors.tell() - 4096))
            return _Output(code, out, errors.read().decode(errors="replace"))


async def _read(stream: asyncio.StreamReader) -> bytes:
    try:
        await stream.readexactly(MAX_LIST_BYTES + 1)
    except asyncio.IncompleteReadError as end:
        return end.partial
    raise InvalidResponse(f"The command printed more than {MAX_LIST_BYTES // 2**20} MiB, which is the limit.")
