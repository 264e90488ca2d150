"""Runs in the peers' environment: fastmcp's client waits for one task and cancels another."""

import asyncio
import sys

import fastmcp_tasks
from fastmcp import Client


async def main(url):
    async with Client(url) as client:
        result = await client.call_tool("slow_compute", {"seconds": 1, "label": "waited"})
        assert result.structured_content["data"]["summary"] == {"label": "waited"}, result
        task = await fastmcp_tasks.call_tool_task(client, "slow_compute", {"seconds": 600})
        assert (await task.status()).status == "working"
        await task.cancel()
        while (await task.status()).status == "working":
            await asyncio.sleep(0.1)
        assert (await task.status()).status == "cancelled"


asyncio.run(main(sys.argv[1]))
