"""`freshcheck mcp`, through the SDK's own client."""

import json

import anyio
import pytest
from mcp import Client, MCPError, StdioServerParameters

from tests.scratch import wait_for


def connect(project):
    arguments = ["mcp", "--project", str(project.root)]
    return Client(StdioServerParameters(command="freshcheck", args=arguments, env=project.env))


@pytest.mark.long
def test_each_tool_answers_with_structured_results(project):
    answer = {"200": {"description": "A value"}}
    description = {"openapi": "3.1.0", "info": {"title": "Shop", "version": "1"}}
    description["paths"] = {"/value": {"get": {"responses": answer}}}
    project.write({"openapi.json": json.dumps(description), "click.py": "raise SystemExit(9)"})
    project.app(openapi="openapi.json").commit().edit("logic.py")

    async def talk():
        async with connect(project) as client:

            async def call(tool, **arguments):
                result = await client.call_tool(tool, arguments)
                found = result.structured_content
                assert json.loads(result.content[0].text) == found
                assert result.is_error == (found["exit"] == 2), found
                return found

            tools = {tool.name: tool for tool in (await client.list_tools()).tools}
            assert " ".join(tools) == "verify diff probe proof status check contract logs"
            assert tools["probe"].input_schema["required"] == ["path"]

            (request,) = (await call("diff"))["requests"]
            assert (await call("verify"))["requests"] == [request]
            assert request["probe"][2:] == ["/value", "--expect", '$.value == "newer"']
            expect = ['$.value == "newer"', "effects $.queries == 0"]
            passed = await call("probe", path="/value", expect=expect, save="a", keep=True)
            assert (passed["verdict"], passed["canaries"][0]["fired"]) == ("verified", True)
            assert (await call("status"))["verdict"] == "fresh"
            assert "/value" in (await call("logs", lines=20))["log"]
            assert (await call("check", names=["a"]))["verdict"] == "verified"
            assert (await call("contract", drift=False))["verdict"] == "verified"
            failed = await call("probe", path="/value", expect="$.value == 1", restart="never")
            assert (failed["verdict"], failed["exit"]) == ("failed", 1)

            assert "bare 200" in (await call("probe", path="/value"))["error"]
            assert "`expect`?" in (await call("probe", path="/", expects=expect))["error"]
            assert "`data`" in (await call("probe", path="/", data={"qty": 2}))["error"]
            assert "`follow`" in (await call("logs", follow=True))["error"]

    anyio.run(talk)


def test_a_cancelled_probe_stops_its_server(project):
    project.app(logic="import threading\nopen('booting.out', 'w')\nthreading.Event().wait()")

    async def talk():
        async with connect(project) as client:
            async with anyio.create_task_group() as calls:
                arguments = {"path": "/value", "expect": ["$.value exists"], "timeout": 170}
                calls.start_soon(client.call_tool, "probe", arguments)
                await anyio.to_thread.run_sync(wait_for, (project.root / "booting.out").exists)
                assert project.processes()
                calls.cancel_scope.cancel()
            await anyio.to_thread.run_sync(wait_for, lambda: not project.processes())

    anyio.run(talk)


def test_a_token_in_an_answer_or_a_log_is_hidden(project):
    project.app(logic="value = lambda _: print('jwt=planted') or {'a': [{'jwt': 'planted'}]}")

    async def talk():
        async with connect(project) as client:
            ask = {"path": "/value", "expect": ["$.a exists"]}
            for tool, arguments in (("probe", ask), ("logs", {})):
                text = (await client.call_tool(tool, arguments)).content[0].text
                assert "jwt" in text and "planted" not in text

    anyio.run(talk)


@pytest.mark.long
def test_an_edit_in_a_worktree_is_not_judged_in_the_main_checkout(project):
    worktree = project.app().commit().worktree("feature")
    worktree.edit("logic.py")
    ask = {"path": "/value", "expect": ["$.value exists"]}

    async def talk():
        async with connect(project) as client:
            refused = await client.call_tool("probe", ask)
            assert refused.is_error and str(worktree.root) in refused.structured_content["error"]

            there = {"project": str(worktree.root)}
            for tool, arguments in (("probe", ask), ("proof", {})):
                found = (await client.call_tool(tool, arguments | there)).structured_content
                assert (found["verdict"], found["root"]) == ("verified", str(worktree.root))
                assert found["places"][0]["state"] == "proven"

            with pytest.raises(MCPError, match="no tool"):
                await client.call_tool("prove", {})

    anyio.run(talk)
