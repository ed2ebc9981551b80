//! From lines, commits and branches to the turns behind them, and the stock client's hub.

mod lines;
mod review;
mod stock;

use std::{fs, path::PathBuf, process::Output};

use serde_json::{Value, json};

use crate::support::{
    installation::Installation,
    transcripts::{Claude, session_id},
};

/// A repository in an installation's HOME, with a clock that its commits and sessions share.
struct Project {
    kcap: Installation,
    root: PathBuf,
    now: jiff::Timestamp,
}

impl Project {
    fn new() -> Self {
        let kcap = Installation::new();
        let root = kcap.home().join("orchard");
        fs::create_dir(&root).unwrap();
        let mut project = Self { kcap, root, now: "2026-06-01T09:00:00Z".parse().unwrap() };
        project.git(&["init", "--quiet", "--initial-branch", "main"]);
        project.git(&["remote", "add", "origin", "https://example.com/farm/orchard.git"]);
        project
    }

    fn tick(&mut self) -> String {
        self.now += jiff::SignedDuration::from_mins(10);
        self.now.to_string()
    }

    #[track_caller]
    fn git(&mut self, args: &[&str]) -> String {
        let (now, mut git) = (self.tick(), self.kcap.program("git"));
        git.args(["-c", "user.name=Grower", "-c", "user.email=grower@example.com"]).args(args).current_dir(&self.root);
        let output = git.env("GIT_AUTHOR_DATE", &now).env("GIT_COMMITTER_DATE", &now).output().unwrap();
        assert!(output.status.success(), "git {args:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// Returns what git printed.
    fn commit(&mut self, subject: &str) -> String {
        self.git(&["add", "--all"]);
        self.git(&["commit", "--message", subject])
    }

    fn path(&self, file: &str) -> String {
        self.root.join(file).to_str().unwrap().to_owned()
    }

    fn put(&self, file: &str, text: &str) {
        self.kcap.write(self.path(file), text);
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap()
    }

    #[track_caller]
    fn replace(&self, file: &str, old: &str, new: &str) {
        assert!(self.read(file).contains(old), "{file} lacks {old}");
        self.put(file, &self.read(file).replace(old, new));
    }

    fn session(&mut self, number: u32, prompt: &str) -> Claude {
        Claude::new(number).at(&self.tick()).in_folder(&self.root).prompt(prompt)
    }

    fn agent_writes(&self, session: Claude, file: &str, text: &str) -> Claude {
        let said =
            if self.root.join(file).exists() { "The file has been updated." } else { "File created successfully" };
        self.put(file, text);
        session.tool("Write", json!({ "file_path": self.path(file), "content": text }), said, false)
    }

    #[track_caller]
    fn agent_edits(&self, session: Claude, file: &str, old: &str, new: &str) -> Claude {
        self.replace(file, old, new);
        session.edit(&self.path(file), old, new)
    }

    fn output(&self, args: &[&str]) -> Output {
        self.kcap.command(args).current_dir(&self.root).output().unwrap()
    }

    #[track_caller]
    fn run(&self, args: &[&str]) -> String {
        let output = self.output(args);
        assert!(output.status.success(), "kcap {args:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    fn fail(&self, args: &[&str]) -> String {
        let output = self.output(args);
        assert!(!output.status.success(), "kcap {args:?} succeeded");
        String::from_utf8(output.stderr).unwrap()
    }

    #[track_caller]
    fn json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.run(&[args, &["--json"]].concat())).unwrap()
    }

    /// A character for each line: the number of the session that wrote it, or a dot.
    #[track_caller]
    fn authors(&self, file: &str) -> String {
        let mut authors = vec!['.'; self.read(file).lines().count()];
        for origin in self.json(&["why", file])["origins"].as_array().unwrap() {
            let number = (1..10).find(|number| origin["session_id"] == session_id(*number)).unwrap();
            for lines in origin["lines"].as_array().unwrap() {
                let end = |name: &str| lines[name].as_u64().unwrap() as usize;
                authors[end("first") - 1..end("last")].fill(char::from_digit(number, 10).unwrap());
            }
        }
        authors.into_iter().collect()
    }
}
