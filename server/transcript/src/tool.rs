//! Describes a tool call from its arguments, whose names agents largely share.

use std::{borrow::Cow, collections::BTreeMap};

use kcap_api::{Action, EditKind, FileEdit, Hunk};
use serde_json::value::RawValue;

use crate::{
    Body, Invocation,
    json::{self, Content, Object, Raw, Strings, Text},
    patch,
};

const COMMANDS: &[&str] = &["command", "cmd", "chars", "CommandLine"];
#[rustfmt::skip]
const PATHS: &[&str] = &[
    "file_path", "filePath", "notebook_path", "absolute_path", "path", "dir_path", "paths", "target_file", "TargetFile",
    "AbsolutePath", "DirectoryPath", "target_directory",
];
#[rustfmt::skip]
const SUBJECTS: &[&str] = &[
    "pattern", "query", "url", "description", "skill", "task_name", "subject", "prompt", "glob_pattern", "Pattern",
    "Query", "Url", "task", "toolSummary",
];
const OLD_TEXT: &[&str] = &["old_string", "oldString", "old_str", "oldStr", "oldText", "TargetContent"];
const NEW_TEXT: &[&str] =
    &["new_string", "newString", "new_source", "new_str", "newStr", "newText", "ReplacementContent"];
const WHOLE_TEXT: &[&str] = &["content", "contents", "file_text", "fileText", "CodeContent"];

/// The names that agents give their tools, in lower case and without underscores or a namespace.
#[rustfmt::skip]
const ACTIONS: &[(Action, &[&str])] = &[
    (Action::Shell, &["bash", "shell", "powershell", "executebash", "runcommand", "runterminalcmd", "runterminalcommand"]),
    (Action::Read, &["read", "readfile", "view", "viewfile", "fsread"]),
    (Action::Edit, &[
        "edit", "editfile", "write", "writefile", "create", "createfile", "fswrite", "strreplace", "searchreplace",
        "replacestring", "multireplacestring", "applypatch", "writetofile", "replacefilecontent",
        "multireplacefilecontent",
    ]),
    (Action::Search, &[
        "grep", "rg", "glob", "find", "ls", "search", "grepsearch", "listdir", "listdirectory", "findbyname", "findfiles",
        "findtextinfiles", "semanticsearch", "codebasesearch",
    ]),
    (Action::Web, &["webfetch", "websearch", "searchweb", "readurlcontent", "fetchwebpage"]),
    (Action::Subagent, &["task", "spawn", "subagent", "usesubagent", "runsubagent", "invokesubagent", "spawnsubagent"]),
    (Action::Plan, &["todo", "todolist", "todowrite", "writetodos", "updatetodo", "managetodolist", "createplan"]),
    (Action::Ask, &["askuser", "askquestion", "askuserquestion"]),
];

#[derive(Default, serde::Deserialize)]
#[serde(transparent)]
struct Arguments<'a>(#[serde(borrow)] BTreeMap<Cow<'a, str>, Raw<'a>>);

impl<'a> Arguments<'a> {
    fn raw(&self, names: &[&str]) -> Raw<'a> {
        names.iter().find_map(|name| *self.0.get(*name)?)
    }

    fn text(&self, names: &[&str]) -> Option<String> {
        self.raw(names).map(|raw| json::parse::<Text>(Some(raw)).into())
    }

    fn words(&self, names: &[&str]) -> Option<Vec<Cow<'a, str>>> {
        Some(json::parse::<Strings>(self.raw(names)).0).filter(|words| !words.is_empty())
    }

    fn hunk(&self) -> Option<Hunk> {
        let new = self.text(NEW_TEXT)?;
        Some(Hunk { old: self.text(OLD_TEXT).unwrap_or_default(), new })
    }

    fn edits(&self) -> Vec<FileEdit> {
        if let Some(patch) = self.text(&["patchText", "patch", "input"]) {
            return patch::edits(&patch);
        }
        let Some(path) = self.text(PATHS).filter(|path| !path.is_empty()) else { return Vec::new() };
        let (kind, hunks) = match self.raw(WHOLE_TEXT).and_then(|raw| serde_json::from_str::<String>(raw.get()).ok()) {
            Some(blocks) if blocks.starts_with(patch::SEARCH) => (EditKind::Edit, patch::replacements(&blocks)),
            Some(new) => (EditKind::Write, vec![Hunk { old: String::new(), new }]),
            None => {
                let several: Content<Self> = json::parse(self.raw(&["edits", "content", "ReplacementChunks"]));
                (EditKind::Edit, several.blocks.iter().chain([self]).filter_map(Self::hunk).collect())
            }
        };
        vec![FileEdit { path, kind, hunks }]
    }

    fn target(&self, action: Action) -> Option<String> {
        let order = match action {
            Action::Shell => return self.words(COMMANDS).map(|words| command_line(&words)),
            Action::Read | Action::Edit => [PATHS, SUBJECTS],
            Action::Ask => {
                let questions: Content<Self> = json::parse(self.raw(&["questions"]));
                return questions.blocks.first().unwrap_or(self).text(&["question"]);
            }
            _ => [SUBJECTS, PATHS],
        };
        order.into_iter().find_map(|names| self.words(names)).map(|words| words.join(" "))
    }
}

/// The body of a call whose arguments are JSON.
pub fn call(tool: &str, action: Action, arguments: Raw<'_>) -> Body {
    let Object(named): Object<Arguments> = json::parse(arguments);
    let text = arguments.map_or_else(String::new, |raw| match serde_json::from_str::<Strings>(raw.get()) {
        Ok(strings) => strings.0.join("\n"),
        Err(_too_deep) => raw.get().into(),
    });
    let target = named.target(action).unwrap_or_default();
    let edits = match action {
        Action::Edit => named.edits(),
        // Models also run `apply_patch` as a shell command.
        Action::Shell if target.contains("apply_patch") => patch::edits(&target),
        _ => Vec::new(),
    };
    body(text, Invocation { tool: tool.into(), action, target, arguments: arguments.map(RawValue::to_owned), edits })
}

/// What a tool of this name commonly does.
pub fn action(tool: &str) -> Action {
    if tool.starts_with("mcp_") || tool.contains("__") {
        return Action::Mcp;
    }
    let name = tool.rsplit('.').next().unwrap_or(tool).replace('_', "").to_lowercase();
    ACTIONS.iter().find(|(_, names)| names.contains(&&*name)).map_or(Action::Other, |&(action, _)| action)
}

/// The body of a call to a commonly named tool. Its arguments are JSON, or a string that holds JSON or a patch.
pub fn by_name(tool: &str, arguments: Raw<'_>) -> Body {
    let Text(text) = json::parse(arguments);
    match serde_json::from_str(&json::tidy(&text)) {
        _ if text.is_empty() => call(tool, action(tool), arguments),
        Ok(decoded) => call(tool, action(tool), Some(decoded)),
        Err(_) => freeform(tool, action(tool), "", text.to_string(), patch::edits(&text)),
    }
}

/// The body of a call whose whole input is `text`, such as a patch or a script.
pub fn freeform(tool: &str, action: Action, target: &str, text: String, edits: Vec<FileEdit>) -> Body {
    let name = if action == Action::Shell && target == text { "command" } else { "input" };
    let arguments = serde_json::value::to_raw_value(&BTreeMap::from([(name, &text)])).ok();
    body(text, Invocation { tool: tool.into(), action, target: target.into(), arguments, edits })
}

fn body(text: String, mut invocation: Invocation) -> Body {
    if let ("", Some(edit)) = (&*invocation.target, invocation.edits.first()) {
        invocation.target = edit.path.clone();
    }
    Body { text, invocation: Some(invocation), ..Body::default() }
}

/// A command as a person would type it, from the words of its process.
pub fn command_line(words: &[Cow<'_, str>]) -> String {
    match words {
        [line] => line.to_string(),
        [shell, flag, line] if shell.ends_with("sh") && matches!(&**flag, "-c" | "-lc") => line.to_string(),
        _ => shlex::try_join(words.iter().map(|word| &**word)).unwrap_or_else(|_| words.join(" ")),
    }
}
