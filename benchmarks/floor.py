"""The floor: a bare client that writes statuses which are already computed, and does nothing else."""

import asyncio
import base64
import json
import os
import ssl
import sys
from pathlib import Path

import aiohttp
import yaml

IN_FLIGHT = 16
COLLECTION = "/apis/trainingclusters.dev/v1alpha1/namespaces/default/trainingclusters"


async def main(statuses_file: Path) -> None:
    statuses = json.loads(statuses_file.read_bytes())
    config = yaml.safe_load(Path(os.environ["KUBECONFIG"]).read_bytes())
    cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
    tls = ssl.create_default_context(cadata=base64.b64decode(cluster["certificate-authority-data"]).decode())
    async with aiohttp.ClientSession(
        cluster["server"],
        connector=aiohttp.TCPConnector(ssl=tls),
        headers={"Authorization": f"Bearer {user['token']}"},
        raise_for_status=True,
    ) as session:
        async with session.get(COLLECTION) as reply:
            objects = (await reply.json())["items"]

        async def write() -> None:
            while objects:
                each = objects.pop()
                name = each["metadata"]["name"]
                metadata = {"name": name, "resourceVersion": each["metadata"]["resourceVersion"]}
                body = {"apiVersion": each["apiVersion"], "kind": each["kind"], "metadata": metadata}
                async with session.put(
                    f"{COLLECTION}/{name}/status",
                    json=body | {"status": statuses[name]},
                    headers={"Accept": "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"},
                ) as written:
                    await written.read()

        await asyncio.gather(*(write() for _ in range(IN_FLIGHT)))


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
