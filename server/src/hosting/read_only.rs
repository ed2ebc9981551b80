//! What a read-only agent may do. Whatever is not known to be a read is refused.

use agent_client_protocol::v1::schema::{ToolCall, ToolKind};
use kcap_policy::{ToolCall as Subject, shell::Script};

/// Programs that no argument makes write a file or run another program.
const READERS: [&str; 15] =
    ["basename", "cat", "cmp", "cut", "diff", "dirname", "du", "grep", "head", "ls", "nl", "pwd", "stat", "tail", "wc"];
const GIT_READERS: [&str; 11] =
    ["blame", "cat-file", "diff", "grep", "log", "ls-files", "ls-tree", "merge-base", "rev-parse", "show", "status"];

pub(super) fn allows(call: &ToolCall, subject: &Subject) -> bool {
    match subject {
        Subject::FileRead(_) => true,
        Subject::Shell(line) => is_read(line) || is_pipeline_of_reads(line),
        _ => call.kind == ToolKind::Think,
    }
}

/// A comment or a backslash could make the shell split the line elsewhere.
fn is_pipeline_of_reads(line: &str) -> bool {
    !line.contains(['\n', '#', '\\']) && line.split(" | ").all(is_read)
}

fn is_read(line: &str) -> bool {
    let script = Script::parse(line);
    let Ok([program, args @ ..]) = script.plain() else { return false };
    let args: Vec<&str> = args.iter().map(String::as_str).collect();
    let lacks = |starts: &[&str]| !args.iter().any(|arg| starts.iter().any(|start| arg.starts_with(start)));
    let lacks_letter =
        |letter| !args.iter().any(|arg| arg.starts_with('-') && !arg.starts_with("--") && arg.contains(letter));
    match (program.as_str(), &args[..]) {
        ("rg", _) => lacks(&["--pre", "--hostname-bin", "--search-zip"]) && lacks_letter('z'),
        ("find", _) => lacks(&["-exec", "-ok", "-delete", "-fprint", "-fls"]),
        ("sed", ["-n", lines, files @ ..]) => {
            let is_range = |range: &str| range.bytes().all(|byte| byte.is_ascii_digit() || b",$".contains(&byte));
            lines.strip_suffix('p').is_some_and(is_range) && !files.iter().any(|file| file.starts_with('-'))
        }
        // Git takes any unambiguous start of an option.
        ("git", ["--no-pager", verb, ..] | [verb, ..]) => {
            GIT_READERS.contains(verb)
                && lacks(&["--ou", "--op", "--ext-", "--textc", "--fil", "--help"])
                && lacks_letter('O')
        }
        (program, _) => READERS.contains(&program),
    }
}
