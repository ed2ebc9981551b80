"""`kcap why` over a history that the real Claude Code and Codex wrote beside a person, and `kcap review` with them."""

import json
import sys
import time

import rig


def function(name, steps=3):
    """Every function ends alike, so only its neighbours can tell who wrote an ending."""
    body = "".join(
        f"    lamp.{name}_{part}(level={step});\n" for step, part in enumerate(("wick", "lens", "vent")[:steps])
    )
    return f"fn {name}(lamp: &mut Lamp) -> Result<()> {{\n{body}    Ok(())\n}}\n"


class History(rig.AgentTest):
    agent = "claude"

    def setUp(self):
        super().setUp()
        self.kcap("plugin", "install", "--codex")
        # Each file as (line, the prompt of the turn that wrote it, or None for a person).
        self.truth = {}

    def git(self, *arguments):
        self.call("git", "-c", "user.name=Keeper", "-c", "user.email=keeper@example.com", *arguments)

    def commit(self, subject):
        self.git("add", "--all")
        self.git("commit", "--quiet", "--message", subject)

    def text(self, path):
        return "".join(f"{line}\n" for line, _ in self.truth[path])

    def splice(self, path, at, removed, text, author=None):
        lines = self.truth.setdefault(path, [])
        taken = lines[at : at + removed]
        lines[at : at + removed] = [(line, author) for line in text.splitlines()]
        return taken

    def save(self, *paths):
        for path in paths:
            (self.project / path).parent.mkdir(exist_ok=True)
            (self.project / path).write_text(self.text(path))

    def place(self, path, start):
        return next(index for index, (line, _) in enumerate(self.truth[path]) if line.strip().startswith(start))

    def work(self, agent, *turns):
        # Git counts whole seconds.
        time.sleep(1)

        def steps(tools):
            return [{"thinking": "Weighing it.", "tools": [tool]} for tool in tools] + [{"text": "Done."}]

        self.play({"turns": [{"prompt": prompt, "steps": steps(tools)} for prompt, tools in turns]}, agent=agent)
        for path in self.truth:
            self.assertEqual((self.project / path).read_text(), self.text(path), f"{agent} did not follow its script")
        last = turns[-1][0]
        self.eventually(lambda: [s["activity"] for s in self.sessions() if s["last_prompt"] == last], ["ended"])

    def write(self, prompt, path, text):
        self.splice(path, 0, 0, text, prompt)
        return {"kind": "write", "path": path, "content": text}

    def insert(self, prompt, path, before, text):
        at = self.place(path, before)
        anchor = self.truth[path][at][0]
        self.splice(path, at, 0, text, prompt)
        return {"kind": "edit", "path": path, "old": anchor, "new": text + anchor}

    def change(self, prompt, path, start, old, new, whole_line):
        at = self.place(path, start)
        line = self.truth[path][at][0]
        self.splice(path, at, 1, line.replace(old, new), prompt)
        return {
            "kind": "edit",
            "path": path,
            "old": line if whole_line else old,
            "new": line.replace(old, new) if whole_line else new,
        }

    def rewrite(self, prompt, path, text):
        self.splice(path, len(self.truth[path]), 0, text, prompt)
        return {"kind": "write", "path": path, "content": self.text(path)}

    def heredoc(self, prompt, path, text):
        self.splice(path, 0, 0, text, prompt)
        return {"kind": "shell", "command": f"cat > {path} <<'EOF'\n{text}EOF"}

    def score(self, stage):
        right = written = 0
        for path, lines in self.truth.items():
            for number, (line, author) in enumerate(lines, 1):
                origins = json.loads(self.kcap("why", f"{path}:{number}", "--json"))["origins"]
                told = origins[0]["prompt"] if origins else None
                if author is None:
                    self.assertIsNone(told, f"{stage}: a person wrote {path}:{number}, {line!r}")
                else:
                    self.assertIn(told, (author, None), f"{stage}: {path}:{number}, {line!r}")
                    written, right = written + 1, right + (told == author)
        people = sum(map(len, self.truth.values())) - written
        print(f"\n{stage}: {right} of {written} agent lines traced, none of a person's {people}", file=sys.stderr)
        self.assertGreaterEqual(right, 0.95 * written, stage)

    def test_lines_are_traced_through_renames_a_rebase_and_a_squash(self):
        def read(path):
            return {"kind": "read", "path": path}

        self.splice("src/lamp.rs", 0, 0, "use tower::Lamp;\n\n" + "\n".join(map(function, ("light", "douse"))))
        self.splice("src/horn.rs", 0, 0, function("sound"))
        self.save(*self.truth)
        self.commit("By hand")
        self.git("switch", "--quiet", "--create", "storm")

        tide, trim, fog = "Chart the tide.", "Trim the lamp.", "Warn of fog."
        self.work(
            "claude",
            (
                tide,
                [
                    self.write(
                        tide, "src/tide.rs", "use sea::Tide;\n\n" + "\n".join(map(function, ("ebb", "flood", "slack")))
                    )
                ],
            ),
            (
                trim,
                [
                    read("src/lamp.rs"),
                    self.insert(trim, "src/lamp.rs", "fn douse", function("trim") + "\n"),
                    self.change(trim, "src/lamp.rs", "lamp.light_lens", "light_lens", "light_prism", False),
                ],
            ),
            (
                fog,
                [
                    read("src/horn.rs"),
                    self.rewrite(fog, "src/horn.rs", "\n" + function("warn")),
                    self.heredoc(fog, "src/fog.rs", function("mist")),
                ],
            ),
        )
        self.commit("Tide, trim and fog")
        self.splice("src/tide.rs", self.place("src/tide.rs", "fn slack"), 0, function("surge", 2) + "\n")
        self.splice(
            "src/tide.rs", self.place("src/tide.rs", "lamp.ebb_lens"), 1, "    lamp.ebb_lens(level=1); // salted"
        )
        self.save("src/tide.rs")
        self.commit("Surge")

        gale, log = "Brace for the gale.", "Keep the log."
        self.work(
            "codex",
            (
                gale,
                [
                    self.write(gale, "src/gale.rs", "\n".join(map(function, ("brace", "shutter")))),
                    self.insert(gale, "src/tide.rs", "fn flood", function("spring") + "\n"),
                    self.change(gale, "src/lamp.rs", "lamp.trim_vent", "level=2", "level=9", True),
                ],
            ),
            (
                log,
                [
                    self.heredoc(log, "src/log.rs", function("note")),
                    read("src/fog.rs"),
                    self.rewrite(log, "src/fog.rs", "\n" + function("clear")),
                ],
            ),
        )
        self.score("not committed")
        self.commit("Gale and log")

        for old, new in (("src/tide.rs", "src/sea.rs"), ("src/log.rs", "src/journal.rs")):
            self.git("mv", old, new)
            self.truth[new] = self.truth.pop(old)
        self.truth["src/lamp.rs"][2:2] = self.splice("src/gale.rs", 0, 7, "")
        self.truth["src/sea.rs"][2:2] = self.splice("src/sea.rs", self.place("src/sea.rs", "fn flood"), 7, "")
        self.splice("src/journal.rs", 0, 0, function("sign"))
        self.save(*self.truth)
        self.commit("Tidy")
        self.git("switch", "--quiet", "lamp")
        (self.project / "README").write_text("A lighthouse.\n")
        self.commit("Describe it")
        self.git("rebase", "--quiet", "lamp", "storm")
        self.score("renamed and rebased")

        self.git("switch", "--quiet", "lamp")
        self.git("merge", "--quiet", "--squash", "storm")
        self.commit("Weather the storm")
        self.score("squashed")
        origins = json.loads(self.kcap("why", "HEAD", "--json"))["origins"]
        self.assertEqual({origin["prompt"] for origin in origins}, {tide, trim, fog, gale, log})


class Reviews:
    """`kcap review` starts an agent for a person, so its arguments are caught here and given to the scripted one."""

    def test_the_agent_that_review_starts_can_read_the_sessions_behind_the_branch(self):
        write = {"kind": "write", "path": "wick.txt", "content": "Trim it at dusk.\n"}
        steps = [{"tools": [write]}, {"text": "I chose dusk because the lamp is cold."}]
        self.play({"turns": [{"prompt": "Note when to trim the wick.", "steps": steps}]})
        self.eventually(lambda: [session["activity"] for session in self.sessions()], ["ended"])

        stand_in = self.home / "stand-ins" / self.agent
        stand_in.parent.mkdir()
        stand_in.write_text("#!/bin/sh\nprintf '%s\\n' \"$@\"\n")
        stand_in.chmod(0o755)
        words = self.call("env", f"PATH={stand_in.parent}:{self.env['PATH']}", self.binary, "review").splitlines()
        [prompt] = [word for word in words if word.startswith("Help me review")]
        # Another branch is checked out by then, so only what `kcap review` passed on can name the right one.
        self.call("git", "switch", "--quiet", "--create", "other")
        ask = {"kind": "mcp", "server": "kcap-review", "tool": "get_pr_summary", "args": {}}
        self.play(
            {"turns": [{"prompt": prompt, "steps": [{"tools": [ask]}, {"text": "Reviewed."}]}]},
            *(f"--arg={word}" for word in words if word != prompt),
        )
        answered = [call for call in self.model_calls() if "Reviewed." in json.dumps(call["reply"])]
        self.assertRegex(json.dumps(answered[-1]["request"]), r"decisions.{1,30}I chose dusk")


class ClaudeReviews(Reviews, rig.AgentTest):
    agent = "claude"


class CodexReviews(Reviews, rig.AgentTest):
    agent = "codex"
