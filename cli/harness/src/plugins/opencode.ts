// Tells kcap what OpenCode is doing, and gives the model kcap's context. `kcap plugin remove --opencode` deletes this file.

import { spawnSync } from "node:child_process";
import type { Plugin } from "@opencode-ai/plugin";

const COMMAND: string = "HOOK_COMMAND";

export const KcapLocal: Plugin = async ({ directory }) => {
  /** The context of each session that has been used in this process. */
  const briefings = new Map<string, string>();
  const created = new Set<string>();
  const subagents = new Set<string>();

  /** Runs the hook, and returns what it printed. A failure is an empty answer. */
  function tell(event: string, session: string, more: Record<string, string> = {}): string {
    if (subagents.has(session)) return "";
    const input = JSON.stringify({ hook_event_name: event, session_id: session, cwd: directory, ...more });
    return spawnSync("/bin/sh", ["-c", COMMAND], { input, encoding: "utf8", timeout: 5000 }).stdout?.trim() ?? "";
  }

  // No event marks the end of a session.
  process.on("exit", () => briefings.forEach((_briefing, session) => tell("SessionEnd", session)));
  return {
    "chat.message": async ({ sessionID: session }) => {
      if (!briefings.has(session)) {
        briefings.set(session, tell("SessionStart", session, { source: created.has(session) ? "startup" : "resume" }));
      }
      tell("UserPromptSubmit", session);
    },
    "experimental.chat.system.transform": async ({ sessionID: session }, output) => {
      const briefing = session && briefings.get(session);
      if (briefing) output.system.push(briefing);
    },
    event: async ({ event: { type, properties } }) => {
      if (type === "session.created") (properties.info.parentID ? subagents : created).add(properties.info.id);
      if (type === "session.idle") tell("Stop", properties.sessionID);
      if (type === "permission.asked") tell("Notification", properties.sessionID, { notification_type: "permission_prompt" });
      if (type === "permission.replied") tell("PostToolUse", properties.sessionID);
    },
  };
};
