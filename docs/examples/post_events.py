"""Records one session in kcap, and prints its id. Needs KCAP_URL and KCAP_TOKEN."""

import json
import os
import uuid
from urllib.request import ProxyHandler, Request, build_opener

SESSION: str = str(uuid.uuid4())


def record(*events: dict[str, object]) -> None:
    lines = [json.dumps({"agent": "disk-bot", "session_id": SESSION, **event}) for event in events]
    headers = {"Authorization": f"Bearer {os.environ['KCAP_TOKEN']}", "Content-Type": "application/x-ndjson"}
    request = Request(f"{os.environ['KCAP_URL']}/api/events", "\n".join(lines).encode(), headers)
    build_opener(ProxyHandler({})).open(request).close()


record(
    {"type": "session", "title": "Disk check", "cwd": os.getcwd()},
    {"type": "user_message", "id": "1", "text": "Is the disk full?"},
    {"type": "tool_invocation", "id": "2", "tool": "shell", "input": {"command": "df -h /"}},
    {"type": "tool_result", "id": "2", "text": "41% used"},
    {"type": "assistant_message", "id": "3", "text": "No, more than half of it is free."},
    {"type": "usage", "id": "3", "model": "claude-sonnet-4-6", "tokens": {"input": 900, "output": 25}},
    {"type": "session_end"},
)
print(SESSION)
