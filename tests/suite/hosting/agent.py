#!/usr/bin/env python3
"""An ACP agent that plays each line of a prompt that starts with `@`, and echoes a prompt that has none.

It appends every request that it gets to ~/agent-log.jsonl. AGENT_CAN is `load` (the default), `resume` or `nothing`,
and with AGENT_SIGNED_OUT set it opens no session.
"""

import json
import os
import queue
import subprocess
import sys
import threading
import time
import uuid
from pathlib import Path

HOME = Path.home()
CAN = os.environ.get("AGENT_CAN", "load")
OPTIONS = [
    {"optionId": "always", "name": "Always allow", "kind": "allow_always"},
    {"optionId": "once", "name": "Allow", "kind": "allow_once"},
    {"optionId": "never", "name": "Reject", "kind": "reject_once"},
]
# A fault in a script ends the agent, where it would otherwise look like a hang.
threading.excepthook = lambda fault: (print(repr(fault.exc_value), file=sys.stderr), os._exit(1))
writing = threading.Lock()
cancelled = threading.Event()
answers = {}
session = {"mode": "default"}


def send(**message):
    with writing:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def update(kind, /, **fields):
    send(method="session/update", params={"sessionId": session["id"], "update": {"sessionUpdate": kind, **fields}})


def say(text, kind="agent_message_chunk"):
    update(kind, content={"type": "text", "text": text})


def ask(method, **params):
    id = str(uuid.uuid4())
    answers[id] = queue.Queue()
    send(id=id, method=method, params={"sessionId": session["id"], **params})
    return answers[id].get()


def tool(call, act, asks=True):
    id = f"call-{uuid.uuid4()}"
    update("tool_call", **{"title": "A tool", **call, "toolCallId": id})
    if asks:
        answer = ask("session/request_permission", toolCall={"toolCallId": id}, options=OPTIONS)
    allowed = not asks or answer["outcome"].get("optionId") in ("once", "always")
    content = [{"type": "content", "content": {"type": "text", "text": act() if allowed else "refused"}}]
    update("tool_call_update", toolCallId=id, status="completed" if allowed else "failed", content=content)


def shell(command):
    done = subprocess.run(command, shell=True, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    return done.stdout + done.stderr


def mcp(name, tool_name, arguments):
    server = next(server for server in session["servers"] if server["name"] == name)
    env = {**os.environ, **{variable["name"]: variable["value"] for variable in server["env"]}}
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "agent", "version": "1"}}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([server["command"], *server["args"]], env=env, **pipes) as child:
        for message in [
            {"id": 1, "method": "initialize", "params": hello},
            {"method": "notifications/initialized"},
            {"id": 2, "method": "tools/call", "params": {"name": tool_name, "arguments": arguments}},
        ]:
            print(json.dumps({"jsonrpc": "2.0", **message}), file=child.stdin, flush=True)
            if "id" in message:
                answer = child.stdout.readline()
    return answer


def play(verb, rest):
    if verb == "say":
        say(rest)
    elif verb == "think":
        say(rest, "agent_thought_chunk")
    elif verb == "chunks":
        for chunk in rest.split("|"):
            say(chunk)
            time.sleep(0.15)
    elif verb == "run":
        tool({"title": rest, "kind": "execute", "rawInput": {"command": rest}}, lambda: shell(rest))
    elif verb == "write":
        name, _, text = rest.partition(" ")
        path = Path(name).absolute()
        diff = {"type": "diff", "path": str(path), "oldText": None, "newText": text + "\n"}
        tool({"title": f"Write {name}", "kind": "edit", "content": [diff]}, lambda: str(path.write_text(text + "\n")))
    elif verb == "read":
        call = {"title": f"Read {rest}", "kind": "read", "locations": [{"path": str(Path(rest).absolute())}]}
        tool(call, Path(rest).read_text, asks=False)
    elif verb == "permit":
        tool(json.loads(rest), lambda: "allowed")
    elif verb == "mcp":
        server, name, arguments = rest.split(" ", 2)
        call = {"title": f"mcp__{server}__{name}", "kind": "other", "rawInput": json.loads(arguments)}
        tool(call, lambda: mcp(server, name, call["rawInput"]))
    elif verb == "update":
        send(method="session/update", params={"sessionId": session["id"], "update": json.loads(rest)})
    elif verb == "question":
        colours = [{"const": "red", "title": "Red"}, {"const": "blue", "title": "Blue"}]
        fields = {"colour": {"type": "string", "title": "Colour", "oneOf": colours}, "coats": {"type": "integer"}}
        schema = {"type": "object", "properties": fields, "required": ["colour"]}
        say(json.dumps(ask("elicitation/create", mode="form", message="How to paint it?", requestedSchema=schema)))
    elif verb == "env":
        say(f"{rest}={os.environ.get(rest)}")
    elif verb == "mode":
        say(session["mode"])
    elif verb == "wait":
        while not Path(rest).exists() and not cancelled.wait(0.02):
            pass
    elif verb == "defy":
        cancelled.wait()
        play("run", rest)
    elif verb == "hang":
        threading.Event().wait()
    elif verb == "flood":
        while True:
            if rest == "line":
                sys.stdout.write("x" * 65536)
            elif rest == "steps":
                update("session_info_update", title="Flood")
            elif rest == "bytes":
                say(" " * 2**20 + ".")
                say(".", "agent_thought_chunk")
            elif rest == "calls":
                update("tool_call", toolCallId=str(uuid.uuid4()), title="Flood", _meta={"held": " " * 2**20})
            else:
                say("flood " * 10000)
    elif verb == "exit":
        print("out of luck", file=sys.stderr, flush=True)
        os._exit(3)


def turn(id, text):
    steps = [line[1:].partition(" ")[::2] for line in text.splitlines() if line.startswith("@")]
    for step in steps or [("say", f"You said: {text}")]:
        if not cancelled.is_set():
            play(*step)
    for verb, rest in steps:
        if verb == "fail":
            return send(id=id, error={"code": -32000, "message": rest or "Authentication required"})
    usage = {"inputTokens": 100, "outputTokens": 20, "cachedReadTokens": 30, "totalTokens": 150}
    send(id=id, result={"stopReason": "cancelled" if cancelled.is_set() else "end_turn", "usage": usage})


def opened(params):
    session.update(id=params.get("sessionId") or str(uuid.uuid4()), servers=params.get("mcpServers", []))
    modes = [{"id": id, "name": id.title()} for id in ("default", "plan", "bold")]
    return {"sessionId": session["id"], "modes": {"currentModeId": "default", "availableModes": modes}}


print("A banner that is not JSON", flush=True)
for line in sys.stdin:
    message = json.loads(line)
    id, method, params = message.get("id"), message.get("method"), message.get("params")
    if method is None:
        answers[id].put(message.get("result"))
        continue
    with open(HOME / "agent-log.jsonl", "a") as log:
        log.write(json.dumps({"method": method, "params": params, "args": sys.argv[1:], "pid": os.getpid()}) + "\n")
    if method == "initialize":
        can = {"loadSession": CAN == "load", "sessionCapabilities": {"resume": {}} if CAN == "resume" else {}}
        send(id=id, result={"protocolVersion": 1, "agentCapabilities": can})
    elif "AGENT_SIGNED_OUT" in os.environ:
        send(id=id, error={"code": -32000, "message": "Authentication required"})
    elif method in ("session/new", "session/resume", "session/load"):
        result = opened(params)
        if method == "session/load":
            say("An old prompt", "user_message_chunk")
            say("A replayed reply")
        send(id=id, result=result)
    elif method == "session/set_mode":
        session["mode"] = params["modeId"]
        send(id=id, result={})
    elif method == "session/prompt":
        cancelled.clear()
        text = "\n".join(block.get("text", "") for block in params["prompt"])
        threading.Thread(target=turn, args=(id, text), daemon=True).start()
    elif method == "session/cancel":
        cancelled.set()
    elif id is not None:
        send(id=id, error={"code": -32601, "message": "Method not found"})
# A stubborn agent outlives its input, and has to be killed.
if "AGENT_STUBBORN" in os.environ:
    threading.Event().wait()
