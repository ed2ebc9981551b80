"""The official MCP SDK's client lists and calls every tool of every group. Needs `pip install mcp`."""

import asyncio
import json
import uuid

import rig
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client

SESSION = str(uuid.UUID(int=0x5E55 << 112, version=4))
# Every call to a tool of these groups must succeed. The others are given ids that name nothing, and must say so.
SUCCEED = ("sessions", "plans", "memory", "analytics")
VALUES = {
    "session_id": SESSION,
    "session_ids": [SESSION],
    "query": "lamp",
    "path": "plan.md",
    "turn_index": 0,
    "sql": "select count(*) from v_an_sessions",
    "tasks": [{"title": "Trim"}],
    "id_or_slug": "inbox",
    "id": "spare",
}
EXTRA = {"update_plan_task": {"ordinal": 1}, "update_memory": {"content": "New."}, "rescope_memory": {"global": True}}
BROKEN = (
    "no such route",
    "has no route",
    "kcap failed",
    "not understood",
    "did not answer",
    "error returned from database",
)


def example(name, schema):
    if name in VALUES:
        return VALUES[name]
    if "enum" in schema:
        return schema["enum"][0]
    if schema.get("type") == "array":
        return [example("", schema.get("items", {}))]
    if schema.get("type") == "object":
        return {field: example(field, schema["properties"][field]) for field in schema.get("required", [])}
    return {"integer": 1, "number": 1, "boolean": True}.get(schema.get("type"), "example")


class OfficialClient(rig.AgentTest):
    agent = "claude"

    def setUp(self):
        super().setUp()
        (self.project / "plan.md").write_text("# Relighting\n")
        record = {
            "type": "user",
            "uuid": "u1",
            "sessionId": SESSION,
            "cwd": str(self.project),
            "timestamp": "2026-06-01T10:00:00Z",
            "message": {"role": "user", "content": "Light the lamp."},
        }
        transcript = self.home / ".claude/projects/lighthouse" / f"{SESSION}.jsonl"
        transcript.parent.mkdir(parents=True)
        transcript.write_text(json.dumps(record) + "\n")
        self.kcap("import", "--all", "--yes")

    def serving(self, groups, use):
        async def run():
            server = StdioServerParameters(
                command=str(self.binary),
                args=["mcp", *groups],
                cwd=self.project,
                env={**self.env, "CLAUDE_CODE_SESSION_ID": SESSION},
            )
            async with stdio_client(server) as (read, write), ClientSession(read, write) as client:
                await client.initialize()
                return await use(client, (await client.list_tools()).tools)

        return asyncio.run(run())

    def test_every_tool_is_listed_and_answers(self):
        async def prepare(client, tools):
            for slug, form in (("inbox", "log"), ("spare", "note")):
                await client.call_tool(
                    "save_memory",
                    {"slug": slug, "form": form, "kind": "project", "description": slug, "content": "Text."},
                )
            return {tool.name for tool in tools}

        async def call_all(client, tools):
            return [
                (tool, await client.call_tool(tool.name, example("", tool.input_schema) | EXTRA.get(tool.name, {})))
                for tool in tools
            ]

        groups = json.loads(self.kcap("mcp", "--list", "--json"))
        self.assertEqual(
            self.serving([], prepare), {name for group in groups if group["default"] for name in group["tools"]}
        )
        for group in groups:
            results = self.serving([group["name"]], call_all)
            self.assertEqual([tool.name for tool, _ in results], group["tools"])
            for tool, result in results:
                with self.subTest(tool.name):
                    text = result.content[0].text
                    self.assertTrue(text and tool.description)
                    self.assertIsNotNone(tool.annotations.read_only_hint)
                    self.assertFalse(result.is_error and group["name"] in SUCCEED, text)
                    self.assertFalse(result.is_error and any(sign in text for sign in BROKEN), text)
