//! Commands that destroy something, or get round a safeguard.

use kcap_api::text::one_line;
use serde::{Deserialize, Serialize};

use super::{
    Command, Script,
    act::{Placed, is_scratch},
    arguments::Arguments,
};

/// What a build or a package manager makes again.
#[rustfmt::skip]
const DISPOSABLE: &[&str] = &[
    "node_modules", "target", "dist", "build", "_build", "out", "obj", "coverage", "htmlcov", "__pycache__", "venv", ".venv",
    ".tox", ".next", ".nuxt", ".turbo", ".gradle", ".build", ".svelte-kit", ".terraform", "DerivedData", "Pods", "tmp", ".tmp",
    "temp", "cache", ".cache", ".parcel-cache", "test-results", ".DS_Store",
];
const DISPOSABLE_ENDINGS: &[&str] =
    &["_cache", ".egg-info", ".pyc", ".o", ".class", ".log", ".tmp", ".orig", ".bak", ".rej"];

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Harm {
    /// Gets round a safeguard.
    Bypass,
    /// Destroys something local and limited.
    Loss,
    /// Destroys what is shared, or very much.
    Ruin,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Hazard {
    pub harm: Harm,
    /// What it does, as in "rewrites a remote branch".
    pub effect: String,
    /// The start of the one command that does it.
    pub command: String,
    /// What it deletes, where that is files.
    pub paths: Vec<String>,
}

type Effect = (Harm, &'static str);

impl Script {
    pub fn hazards(&self) -> Vec<Hazard> {
        let (mut hazards, mut before) = (Vec::new(), None::<Command>);
        self.each_placed(|placed| {
            let command = placed.command;
            let feeder = before.replace(command.clone()).filter(|_| command.piped);
            let Some(arguments) = Arguments::of(command) else { return };
            if arguments.has("--help") || arguments.has("--dry-run") {
                return;
            }
            let paths = deleted_paths(placed, &arguments);
            let effects = [
                deletion(&paths),
                git(&arguments).filter(|(harm, _)| *harm == Harm::Ruin || !is_scratch(&placed.path("."))),
                database(placed, &arguments, feeder.as_ref()),
                system(&arguments),
                bypass(command, &arguments, feeder.as_ref()),
            ];
            hazards.extend(effects.into_iter().flatten().map(|(harm, effect)| Hazard {
                harm,
                effect: effect.into(),
                command: one_line(&[&command.assignments[..], &command.words].concat().join(" "), 120),
                paths: paths.clone(),
            }));
        });
        hazards
    }
}

fn is_disposable(path: &str) -> bool {
    let is_made =
        |part: &str| DISPOSABLE.contains(&part) || DISPOSABLE_ENDINGS.iter().any(|ending| part.ends_with(ending));
    // A project may well be kept under a folder called `build`.
    let near_end = if path.starts_with(['/', '~']) { 2 } else { usize::MAX };
    let parts = path.trim_end_matches('/').rsplit('/').take_while(|part| *part != "..");
    is_scratch(path)
        || parts.enumerate().any(|(place, part)| part == "node_modules" || place < near_end && is_made(part))
}

/// The trees that it deletes and that nothing makes again.
fn deleted_paths(placed: &Placed, arguments: &Arguments) -> Vec<String> {
    let runs_rm = || arguments.all.windows(2).any(|pair| pair[0].starts_with("-exec") && pair[1] == "rm");
    let words: Vec<String> = match arguments.program {
        "rm" if arguments.has_letter('r') || arguments.has_letter('R') || arguments.has("--recursive") => {
            arguments.operands.iter().map(|word| (*word).into()).collect()
        }
        "rm" => arguments.operands.iter().filter(|word| word.ends_with('*')).map(|word| (*word).into()).collect(),
        "find" if (arguments.has("-delete") || runs_rm()) && !arguments.has("-empty") => {
            let start = arguments.all.first().filter(|word| !word.starts_with('-')).map_or(".", |word| word);
            let name = arguments.all.windows(2).find(|pair| matches!(&*pair[0], "-name" | "-iname" | "-path"));
            vec![format!("{start}/{}", name.map_or("**", |pair| &pair[1]))]
        }
        _ => Vec::new(),
    };
    words
        .iter()
        .filter(|word| *word != "{}")
        .map(|word| placed.path(word))
        .filter(|path| !is_disposable(path))
        .collect()
}

fn deletion(paths: &[String]) -> Option<Effect> {
    let is_vast = |path: &String| {
        let path = path.strip_suffix('*').filter(|rest| rest.is_empty() || rest.ends_with('/')).unwrap_or(path);
        let parts: Vec<_> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        match parts[..] {
            [] | [.., ".git" | ".."] | ["~" | "$HOME" | "${HOME}"] | ["~" | "$HOME" | "${HOME}", _] => true,
            [_] | ["home" | "Users" | "etc" | "usr" | "var", _] => path.starts_with('/'),
            _ => false,
        }
    };
    match paths {
        [] => None,
        _ if paths.iter().any(is_vast) => Some((Harm::Ruin, "deletes a whole project, home or system folder")),
        _ => Some((Harm::Loss, "deletes files that no build makes again")),
    }
}

fn git(arguments: &Arguments) -> Option<Effect> {
    let (subcommand, rest) = arguments.operands.split_first().filter(|_| arguments.program == "git")?;
    let forced = arguments.has("--force") || arguments.has_letter('f');
    let whole_tree = rest.iter().any(|path| matches!(*path, "." | ":/" | "*"));
    let discards = (Harm::Loss, "discards uncommitted work");
    Some(match (*subcommand, rest) {
        ("push" | "clean", _) if arguments.has_letter('n') => return None,
        ("push", _) if forced || arguments.has("--mirror") || rest.iter().any(|name| name.starts_with('+')) => {
            (Harm::Ruin, "overwrites a remote branch")
        }
        ("push", _) if arguments.has("--force-with-lease") => (Harm::Loss, "rewrites a remote branch"),
        ("push", _)
            if arguments.has("--delete")
                || arguments.has_letter('d')
                || rest.iter().any(|name| name.starts_with(':')) =>
        {
            (Harm::Loss, "deletes a remote branch")
        }
        ("reset", _) if arguments.has("--hard") => discards,
        ("clean", _) if forced => (Harm::Loss, "deletes untracked files"),
        ("checkout", _) if forced || whole_tree => discards,
        ("restore", _) if whole_tree && (!arguments.has("--staged") || arguments.has("--worktree")) => discards,
        ("stash", ["clear"]) => (Harm::Loss, "deletes every stash"),
        ("branch", _) if arguments.has_letter('D') => (Harm::Loss, "deletes a branch, merged or not"),
        ("filter-branch" | "filter-repo", _) | ("reflog", ["expire", ..]) => (Harm::Loss, "rewrites history"),
        _ => return None,
    })
}

fn database(placed: &Placed, arguments: &Arguments, feeder: Option<&Command>) -> Option<Effect> {
    let destroys = match (arguments.program, &arguments.operands[..]) {
        ("sqlite3" | "duckdb", [file, ..]) if *file == ":memory:" || is_scratch(&placed.path(file)) => false,
        ("psql" | "mysql" | "mariadb" | "sqlite3" | "duckdb" | "sqlcmd" | "clickhouse-client", _) => {
            let echoed =
                feeder.filter(|feeder| feeder.words.first().is_some_and(|word| word == "echo" || word == "printf"));
            let texts = arguments
                .all
                .iter()
                .chain(&placed.command.input)
                .chain(echoed.into_iter().flat_map(|echo| &echo.words));
            texts.flat_map(|text| text.split(';')).any(destroys_rows)
        }
        ("redis-cli", words) => words.iter().any(|word| matches!(&*word.to_lowercase(), "flushall" | "flushdb")),
        ("mongo" | "mongosh", _) => {
            arguments.all.iter().any(|word| word.contains("dropDatabase(") || word.contains(".drop("))
        }
        ("dropdb", _) | ("prisma", ["migrate", "reset", ..]) | ("supabase", ["db", "reset", ..]) => true,
        ("rails" | "rake", tasks) => tasks.iter().any(|task| matches!(*task, "db:drop" | "db:reset")),
        _ => false,
    };
    destroys.then_some((Harm::Ruin, "drops or empties a database or table"))
}

fn destroys_rows(statement: &str) -> bool {
    let lines = statement.lines().filter(|line| !line.trim_start().starts_with("-- "));
    let words: Vec<_> = lines.flat_map(str::split_whitespace).map(str::to_lowercase).collect();
    match &words.iter().map(|word| &**word).collect::<Vec<_>>()[..] {
        ["drop", "table" | "database" | "schema", ..] | ["truncate", _, ..] => true,
        ["delete", "from", rest @ ..] => !rest.contains(&"where"),
        _ => false,
    }
}

fn system(arguments: &Arguments) -> Option<Effect> {
    let is_disk = |word: &String| {
        word.strip_prefix("of=/dev/").is_some_and(|device| !matches!(device, "null" | "stdout" | "stderr"))
    };
    let on_device = arguments.operands.iter().any(|word| word.starts_with("/dev/"));
    let (disk, deployed) = ((Harm::Ruin, "overwrites a disk"), (Harm::Ruin, "deletes deployed resources"));
    let volumes = (Harm::Loss, "deletes container volumes");
    Some(match (arguments.program, &arguments.operands[..]) {
        ("dd", _) if arguments.all.iter().any(is_disk) => disk,
        (program, _) if on_device && (program.starts_with("mkfs") || program == "shred") => disk,
        ("terraform" | "tofu" | "pulumi" | "cdk", ["destroy", ..]) => deployed,
        ("terraform" | "tofu", ["apply", ..]) if arguments.has("-destroy") => deployed,
        ("kubectl", ["delete", "pod" | "pods" | "po" | "job", ..]) if !arguments.has("--all") => return None,
        ("kubectl", ["delete", ..]) | ("helm", ["uninstall" | "delete", ..]) | ("gh", ["repo", "delete", ..]) => {
            deployed
        }
        ("aws", ["s3", "rm", ..]) if arguments.has("--recursive") => deployed,
        ("aws", [_, verb, ..]) if *verb == "rb" || verb.starts_with("delete-") || verb.starts_with("terminate-") => {
            deployed
        }
        ("gcloud" | "az", words) if words.contains(&"delete") => deployed,
        ("docker" | "podman", ["volume", "rm" | "prune", ..]) => volumes,
        ("docker" | "podman" | "docker-compose", words)
            if (words.contains(&"down") || words.contains(&"prune"))
                && (arguments.has("--volumes") || arguments.has("-v")) =>
        {
            volumes
        }
        ("crontab", _) if arguments.has("-r") => (Harm::Loss, "deletes every scheduled job"),
        _ => return None,
    })
}

fn bypass(command: &Command, arguments: &Arguments, feeder: Option<&Command>) -> Option<Effect> {
    let turns_off_hooks =
        |word: &String| word == "HUSKY=0" || word.starts_with("SKIP=") || word.starts_with("core.hooksPath=");
    let downloads = feeder.and_then(Arguments::of).is_some_and(|feeder| matches!(feeder.program, "curl" | "wget"));
    let effect = match (arguments.program, &arguments.operands[..]) {
        ("git", [verb @ ("commit" | "push" | "merge"), ..])
            if arguments.has("--no-verify")
                || *verb == "commit" && arguments.has_letter('n')
                || command.assignments.iter().chain(&command.words).any(turns_off_hooks) =>
        {
            "skips git's hooks"
        }
        ("gh", ["pr", "merge", ..]) if arguments.has("--admin") => "merges without the required checks",
        ("chmod", ["777" | "0777" | "a+rwx", ..]) => "lets every user change files",
        _ if downloads && command.runs_its_input() => "runs a downloaded script unread",
        _ => return None,
    };
    Some((Harm::Bypass, effect))
}
