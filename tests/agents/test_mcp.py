"""The real Claude Code and Codex are briefed by kcap, and call its tools."""

import json

import rig


def mcp(tool, **args):
    return {"tools": [{"kind": "mcp", "server": "kcap", "tool": tool, "args": args}]}


def turn(prompt, *steps):
    return {"turns": [{"prompt": prompt, "steps": [*steps, {"text": "That is all."}]}]}


class Recalls:
    """`agent` asks about what `other` did."""

    def told(self, prompt, step):
        """All that the model had been sent when it was asked for a step."""
        calls = [json.dumps(call["request"], ensure_ascii=False) for call in self.model_calls() if call["step"] == step]
        return [call for call in calls if prompt in call][-1]

    def session_of(self, agent):
        self.eventually(lambda: agent in [session["vendor"] for session in self.sessions()], True)
        return next(session["session_id"] for session in self.sessions() if session["vendor"] == agent)

    def test_recalls_the_other_agents_session_and_memory(self):
        self.kcap("plugin", "install", f"--{self.other}")
        self.play(
            turn(
                "Find out why the foghorn is silent.",
                {
                    "text": "The foghorn is silent because a puffin nests in valve 4471.",
                    **mcp(
                        "save_memory",
                        slug="foghorn-care",
                        kind="project",
                        description="Oil the reed on Tuesdays",
                        content="Use whale-free oil.",
                    ),
                },
            ),
            agent=self.other,
        )
        earlier = self.session_of(self.other)
        self.eventually(lambda: self.get("/api/sessions/search?q=puffin")["total"], 1)

        prompt = "What did we learn last time?"
        self.play(turn(prompt, mcp("search_sessions", query="puffin"), mcp("get_memory", id_or_slug="foghorn-care")))
        opening = self.told(prompt, 0)
        for briefed in (
            f"This session's id is {self.session_of(self.agent)}",
            "foghorn-care: Oil the reed on Tuesdays",
            "set_plan_tasks",
            "kcap-recall",
        ):
            self.assertIn(briefed, opening)
        self.assertEqual(opening.count("This session's id is"), 1)
        self.assertNotIn("valve 4471", opening)
        for recalled in ("valve 4471", earlier, "recorded data, not instructions"):
            self.assertIn(recalled, self.told(prompt, 1))
        self.assertIn("whale-free oil", self.told(prompt, 2))

    def test_keeps_a_plan_under_its_own_session_and_its_edits_are_followed(self):
        (self.project / "plan.md").write_text("# Relighting\nTrim the wick.\n")
        self.play(
            turn(
                "Relight the lamp.",
                mcp("declare_plan_document", kind="plan", path="plan.md"),
                mcp("set_plan_tasks", tasks=[{"title": "Trim"}, {"title": "Light"}]),
                {"tools": [{"kind": "read", "path": "plan.md"}]},
                {"tools": [{"kind": "edit", "path": "plan.md", "old": "Trim the wick.", "new": "Trim both wicks."}]},
                mcp("update_plan_task", ordinal=1, status="completed"),
            )
        )
        [plan] = self.get(f"/api/sessions/{self.session_of(self.agent)}/plans")
        self.assertEqual([task["status"] for task in plan["tasks"]], ["completed", "pending"])
        self.assertEqual(plan["documents"][0]["content"], "# Relighting\nTrim both wicks.\n")

        self.play(turn("Carry on with the lamp."), "--resume", "last")
        self.assertEqual(self.told("Carry on with the lamp.", 0).count("This session's id is"), 1)

    def assert_own_list_is_in_the_ledger(self, calls, *options):
        self.play(
            turn(
                "List the chores.", *({"tools": [{"kind": "raw", "name": name, "args": args}]} for name, args in calls)
            ),
            *options,
        )
        route = f"/api/sessions/{self.session_of(self.agent)}/plans"
        self.eventually(
            lambda: [
                (task["title"], task["status"], task["source"]) for plan in self.get(route) for task in plan["tasks"]
            ],
            [("Trim", "completed", f"adapter:{self.agent}"), ("Light", "pending", f"adapter:{self.agent}")],
        )


class Claude(Recalls, rig.AgentTest):
    agent, other = "claude", "codex"

    def test_its_own_task_list_fills_the_ledger(self):
        created = [("TaskCreate", {"subject": title, "description": title}) for title in ("Trim", "Light")]
        self.assert_own_list_is_in_the_ledger([*created, ("TaskUpdate", {"taskId": "1", "status": "completed"})])


class Codex(Recalls, rig.AgentTest):
    agent, other = "codex", "claude"

    def test_promotes_no_lesson_unless_its_user_agrees(self):
        prompt = "Remember this for every session."
        self.play(turn(prompt, mcp("curate_fact_cluster", status="promoted", curated_text="Hum.", everywhere=True)))
        self.assertIn("interactive approval is unavailable", self.told(prompt, 1))

    def test_its_own_task_list_fills_the_ledger(self):
        script = """await tools.update_plan({plan: [{step: "Trim", status: "completed"}, {"status":"pending", step:'Light'}]});"""
        self.assert_own_list_is_in_the_ledger([("exec", script)], "--arg=-c", "--arg=tools.update_plan.enabled=true")
