//! Telling when two failed commands failed in the same way.

use kcap_api::text::one_line;
use regex::regex;
use xxhash_rust::xxh3::xxh3_64;

/// A failure's cause is at one end of its output.
const END_BYTES: usize = 16 << 10;

/// Whether a line comes with any failure, and says nothing of its cause.
fn is_wrapping(line: &str) -> bool {
    regex!(
        r"(?ix)^(exit\ code|process\ exited|command\ (exited|failed)|script\ (failed|error)|chunk\ id|wall\ time
            |original\ token\ count|output:|traceback|npm\ (err!|error)\ (code|a\ complete\ log)|make.*:\ \*\*\*
            |error:\ (could\ not\ compile|test\ failed|aborting)|the\ user\ doesn.t\ want|\[…\ )
        |^(failures:|failed|fail|[=_-]+\ (failures|errors)\ [=_-]+)$"
    )
    .is_match(line)
}

/// The line of a failed command's output that says why, if one does.
pub(super) fn telling_line(output: &str) -> Option<String> {
    let ends = kcap_api::text::both_ends(output, END_BYTES);
    let lines: Vec<_> = ends.lines().map(str::trim).filter(|line| !line.is_empty() && !is_wrapping(line)).collect();
    let names_error = regex!(
        r"^(E +)?[A-Za-z0-9_.]*(Error|Exception)( \[[A-Za-z0-9_]+\])?: |(^|: )(?i-u:error|fatal)(\[[A-Za-z0-9_]+\]| [A-Z]+[0-9]+)?: "
    );
    let sounds_wrong = regex!(
        r"(?i-u)error|fail|panic|denied|refused|not found|no such|cannot|can't|could not|unable to|timed out|invalid|missing"
    );
    // Source code that a command printed is full of such words.
    let is_code = |line: &str| {
        line.ends_with([';', '{', '}', ','])
            || line.starts_with(['.', '#']) && !line.starts_with("./")
            || line.starts_with("//")
    };
    let named = lines.iter().find(|line| names_error.is_match(line));
    let line = named.or_else(|| lines.iter().rfind(|line| sounds_wrong.is_match(line) && !is_code(line)))?;
    Some(one_line(line, 240))
}

pub(super) fn signature(line: &str) -> i64 {
    // What differs between two runs: folders, hashes and numbers that stand alone.
    let incidental = regex!(r#"[^ '"`(]*/|(?-u:\b([0-9a-f]{7,}|[0-9]+(\.[0-9]+)?(ms|s)?)\b)"#);
    xxh3_64(incidental.replace_all(line, "").as_bytes()) as i64
}

/// Whether a later command does the same work as one that failed: it holds most of its words, and is no mere look at it.
pub(super) fn does_same_work(failed: &str, later: &str) -> bool {
    let words = |command: &'_ str| -> Vec<String> {
        // The folder that it changes to and the filter that it pipes through are not its work.
        let work = command.strip_prefix("cd ").and_then(|rest| rest.split_once("&&")).map_or(command, |(_, rest)| rest);
        let work = work.split(" | ").next().unwrap_or(work);
        work.split_whitespace().filter(|word| !word.starts_with("2>")).map(str::to_owned).collect()
    };
    let (failed, later) = (words(failed), words(later));
    let shared = failed.iter().filter(|word| later.contains(word)).count();
    let keeps_program = failed.first().is_some_and(|program| later.iter().any(|word| word.contains(program.as_str())));
    failed == later
        || (keeps_program
            && !is_a_look(&later.join(" "))
            && (shared == failed.len() || shared * 3 >= failed.len().max(later.len()) * 2 || failed[1..] == later[1..]))
}

/// Whether a command only looks around, and so cannot have fixed anything.
pub(super) fn is_a_look(command: &str) -> bool {
    regex!(r"^(cd [^ ]+ && )?(ls|cat|head|tail|grep|rg|find|pwd|which|wc|tree|sed -n|git (status|diff|log|show))( [^>;&]*)?$").is_match(command)
}
