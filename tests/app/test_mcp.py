import asyncio
import base64
import shutil
import sys

from mcp import Client, StdioServerParameters

import funscene
from funscene.app.mcp import create_mcp_server
from tests.support.scene_files import read_scene_files

JPEG_SIGNATURE = b"\xff\xd8"


def list_top_level_names(scene_directory):
    return {path.parts[0] for path in read_scene_files(scene_directory)}


def test_stdio_server_is_read_only_and_reflects_external_edits(built, tmp_path):
    scene = funscene.load(shutil.copytree(built.path, tmp_path / "scene"))
    initial_names = list_top_level_names(scene.path)
    server_parameters = StdioServerParameters(
        command=sys.executable, args=["-m", "funscene", "mcp", str(scene.path)]
    )

    async def run_session():
        async with Client(server_parameters) as client:
            tools = (await client.list_tools()).tools
            assert {"search", "ask", "crop", "plan"} <= {tool.name for tool in tools}
            assert all(tool.annotations.read_only_hint for tool in tools)

            async def call_tool(name, **arguments):
                return await client.call_tool(name, arguments)

            answer = (await call_tool("ask", question="Open the top drawer")).structured_content
            handle_id = answer["nodes"][0]
            image = (await call_tool("crop", id=handle_id)).content[0]
            assert base64.b64decode(image.data).startswith(JPEG_SIGNATURE)
            plan = (await call_tool("plan", task="Open the top drawer")).structured_content
            assert plan["steps"][2]["node"] == handle_id
            assert "no node" in (await call_tool("crop", id="../scene.json")).content[0].text
            for utterance in ("delete the lamp", "yes"):
                await call_tool("ask", question=utterance)
            new_names = list_top_level_names(scene.path) - initial_names
            assert not {"edits.jsonl", "conversations"} & new_names

            scene.apply(scene.ask("rename the lamp to kettle").proposal)
            result = (await call_tool("search", query="kettle", most=1)).structured_content
            assert result["nodes"][0]["label"] == "kettle"

    asyncio.run(run_session())


def test_writable_server_applies_and_undoes_an_edit(study):
    async def run_session():
        async with Client(create_mcp_server(study, writable=True)) as client:
            await client.call_tool("correct", {"change": "link", "ids": ["s1", "fan"]})
            assert study.ask("Turn on the fan").nodes[0] == "s1"
            await client.call_tool("undo", {})
            assert study.ask("Turn on the fan").nodes[0] == "s0"

    asyncio.run(run_session())
