// Tells kcap what Pi is doing, and gives the model kcap's context. `kcap plugin remove --pi` deletes this file.

import { spawnSync } from "node:child_process";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";

const COMMAND: string = "HOOK_COMMAND";

/** Runs the hook, and returns what it printed. A failure is an empty answer. */
function tell(event: string, context: ExtensionContext, source?: string): string {
  const input = JSON.stringify({
    hook_event_name: event,
    session_id: context.sessionManager.getSessionId(),
    transcript_path: context.sessionManager.getSessionFile(),
    cwd: context.cwd,
    source,
  });
  return spawnSync("/bin/sh", ["-c", COMMAND], { input, encoding: "utf8", timeout: 5000 }).stdout?.trim() ?? "";
}

export default function (pi: ExtensionAPI): void {
  let briefing: string = "";
  pi.on("session_start", (_event, context) => {
    const resumed = context.sessionManager.getEntries().some((entry) => entry.type === "message");
    briefing = tell("SessionStart", context, resumed ? "resume" : "startup");
  });
  pi.on("session_compact", (_event, context) => {
    briefing = tell("SessionStart", context, "compact");
  });
  pi.on("before_agent_start", (_event, context) => {
    tell("UserPromptSubmit", context);
    const content = briefing;
    briefing = "";
    return content ? { message: { customType: "kcap", content, display: false } } : undefined;
  });
  // After `agent_end`, Pi may still retry, compact or take a queued message.
  pi.on("agent_settled", (_event, context) => void tell("Stop", context));
  pi.on("session_shutdown", (_event, context) => void tell("SessionEnd", context));
}
