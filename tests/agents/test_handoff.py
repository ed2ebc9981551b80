"""A session of the real Claude Code is carried on by the real Codex, and handed back."""

import json
import shlex

import rig

TASKS = ("Trim the wick", "Polish the lens", "Light the lamp")


def raw(name, **args):
    return {"tools": [{"kind": "raw", "name": name, "args": args}]}


def mcp(tool, **args):
    return {"tools": [{"kind": "mcp", "server": "kcap", "tool": tool, "args": args}]}


class Handoff(rig.AgentTest):
    agent = "claude"

    def tasks(self, session):
        plans = self.get(f"/api/sessions/{session}/plans")
        return [(task["title"], task["status"]) for plan in plans for task in plan["tasks"]]

    def continue_in(self, agent, session, *steps):
        """The rig starts `kcap continue` in the agent's place, which starts the agent with the rig's flags."""
        self.kcap("plugin", "install", f"--{agent}")
        stand_in = self.home / "stand-in/bin" / agent
        stand_in.parent.mkdir(parents=True, exist_ok=True)
        stand_in.write_text(
            f"#!/bin/bash\nPATH={shlex.quote(str(rig.given('KCAP_RIG_AGENTS') / 'bin'))}:$PATH\n"
            f'exec {shlex.quote(str(self.binary))} continue {session} --with {agent} -- "${{@:1:$#-1}}"\n'
        )
        stand_in.chmod(0o755)
        turn = {"prompt": "Carry on the work of an earlier session", "steps": [*steps, {"text": "Carried on."}]}
        self.play({"turns": [turn]}, "--agents", str(self.home / "stand-in"), agent=agent)
        self.eventually(lambda: len(self.get(f"/api/sessions/{session}/chain")["later"]), 1)
        [later] = self.get(f"/api/sessions/{session}/chain")["later"]
        self.assertEqual(later["vendor"], agent)
        return later["session_id"]

    def begin(self, *steps):
        turn = {"prompt": "Relight the lighthouse.", "steps": [*steps, {"text": "We keep the old burner."}]}
        self.play({"turns": [turn]})
        self.eventually(lambda: [session["activity"] for session in self.sessions()], ["ended"])
        session = self.sessions()[0]["session_id"]
        self.eventually(lambda: self.tasks(session), list(zip(TASKS, ("completed", "pending", "pending"), strict=True)))
        return session

    def test_claudes_own_task_list_reaches_codex_without_a_tool_of_kcaps(self):
        created = [raw("TaskCreate", subject=title, description=title) for title in TASKS]
        failure = {"tools": [{"kind": "shell", "command": "ls no-matches"}]}
        earlier = self.begin(*created, raw("TaskUpdate", taskId="1", status="completed"), failure)
        before = self.tasks(earlier)
        read_brief = {"tools": [{"kind": "shell", "command": 'cat "$TMPDIR"/kcap-brief-*/brief.md'}]}
        later = self.continue_in("codex", earlier, read_brief)
        self.assertEqual(self.tasks(later), before)
        told = json.dumps(self.model_calls()[-1]["request"])
        for part in ("Relight the lighthouse.", "We keep the old burner.", "Task 2 [pending]", TASKS[2], "no-matches"):
            self.assertIn(part, told)

    def test_codex_goes_on_with_the_plan_that_claude_declared(self):
        earlier = self.begin(
            mcp("set_plan_tasks", tasks=[{"title": title} for title in TASKS]),
            mcp("update_plan_task", ordinal=1, status="completed"),
        )
        # The scripted model answers before the prompt is even on disk, so it waits for the link.
        wait = f"until {shlex.quote(str(self.binary))} recap | grep -q ^Continues; do sleep 0.1; done"
        linked = {"tools": [{"kind": "shell", "command": wait}]}
        later = self.continue_in("codex", earlier, linked, mcp("update_plan_task", ordinal=2, status="completed"))
        wanted = list(zip(TASKS, ("completed", "completed", "pending"), strict=True))
        self.assertEqual((self.tasks(earlier), self.tasks(later)), (wanted, wanted))
        self.assertIn("We keep the old burner.", self.kcap("recap", later, "--chain"))
        back = self.continue_in("claude", later, linked, mcp("update_plan_task", ordinal=3, status="completed"))
        self.assertEqual(self.tasks(back), [(title, "completed") for title in TASKS])
        # Claude Code attaches the brief by itself.
        self.assertIn("Relight the lighthouse.", json.dumps(self.model_calls()[-1]["request"]))
        self.assertEqual(len(self.get(f"/api/sessions/{back}/chain")["earlier"]), 2)
