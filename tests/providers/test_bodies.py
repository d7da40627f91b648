import asyncio
import json
import tracemalloc

import httpx
import pytest

from trainingclusters.providers import bodies

MIB = 2**20
NODE = {"instanceName": "projects/p/zones/z/instances/a", "nodeState": "RUNNING", "host": {"blockId": "b1"}}


def estimate(*pieces):
    estimate = bodies.MemoryEstimate()
    for piece in pieces:
        estimate.add(piece)
    return estimate.size


ITEMS = [NODE, {}, [], [[[]]], {"a": {"a": {}}}, "ab", 1000, 1.5, "x" * 500]
TEXTS = ["", "\x7f", "\\u003c", "é", "😀", "\\ud83d\\ude00", "\\u0100"]
DOCUMENTS = [json.dumps([item] * 5000, separators=(",", ":")) for item in ITEMS] + [
    f'["{"x" * MIB}{text}"]' for text in TEXTS
]


@pytest.mark.parametrize("text", DOCUMENTS, ids=range(len(DOCUMENTS)))
def test_the_estimate_covers_what_decoding_really_takes(text):
    tracemalloc.start()
    try:
        json.loads(data := text.encode())
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak <= 1.1 * estimate(data)


def test_the_estimate_does_not_depend_on_where_the_pieces_end():
    data = rb'["\u003c", "\u0100"]'
    assert {estimate(data[:cut], data[cut:]) for cut in range(len(data))} == {estimate(data)}
    assert estimate(data) > estimate(data.replace(b"0100", b"0010"))


@pytest.mark.looptime
async def test_replies_that_wait_for_their_turn_leave_room_for_a_small_one():
    memory = bodies.ReplyMemory()

    async def reply(namespace, size, seconds):
        with memory.reservation((namespace, "s")) as reservation:
            async with asyncio.timeout(60) as deadline:
                await reservation.grow(size, deadline)
                await asyncio.sleep(seconds)

    large = asyncio.gather(*(reply("noisy", 200 * MIB, 30) for _ in range(3)))
    await asyncio.sleep(1)
    await asyncio.wait_for(reply("quiet", MIB, 0), 1)
    await large


@pytest.mark.looptime
async def test_a_reply_that_arrives_slowly_does_not_hold_the_turn_for_decoding():
    memory, done = bodies.ReplyMemory(), []

    async def reply(namespace, seconds):
        async def content():
            yield b"{}," * 2**18
            await asyncio.sleep(seconds)

        with memory.reservation((namespace, "s")) as reservation:
            async with asyncio.timeout(60) as deadline:
                await bodies.receive(
                    httpx.Response(200, content=content()), reservation, deadline, subject=""
                )
        done.append(namespace)

    await asyncio.gather(reply("slow", 50), reply("quick", 1))
    assert done == ["quick", "slow"]


@pytest.mark.looptime
async def test_large_replies_take_turns_without_timing_out_and_small_ones_pass():
    memory, log = bodies.ReplyMemory(), []

    async def reply(namespace, size):
        with memory.reservation((namespace, "s")) as reservation:
            async with asyncio.timeout(15) as deadline:
                for _ in range(size):
                    await reservation.grow(MIB, deadline)
                await asyncio.sleep(10)
            log.append((namespace, round(asyncio.get_running_loop().time() - began)))

    began = asyncio.get_running_loop().time()
    await asyncio.gather(*(reply("a", 100) for _ in range(3)), reply("b", 100), reply("quiet", 2))
    assert dict(log)["quiet"] == 10
    assert [when for namespace, when in log if namespace != "quiet"] == [10, 20, 30, 40]
    assert dict(log)["b"] < 40
