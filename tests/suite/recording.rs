//! From the agents' files and hooks to the server: import, the rules that keep sessions out, and live recording.

mod import;
mod live;

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};

use crate::support::installation::Installation;

/// A Claude session that ran in a folder under HOME.
struct Chat {
    id: String,
    cwd: PathBuf,
    file: PathBuf,
}

impl Chat {
    fn start(kcap: &Installation, id: &str, folder: &str, prompt: &str) -> Self {
        let file = kcap.write(format!(".claude/projects/{}/{id}.jsonl", folder.replace('/', "-")), "");
        let chat = Self { id: id.into(), cwd: kcap.home().join(folder), file };
        chat.say(prompt);
        chat
    }

    fn line(&self, prompt: &str) -> String {
        let record = json!({
            "type": "user", "uuid": uuid::Uuid::new_v4(), "sessionId": self.id, "cwd": self.cwd,
            "timestamp": "2026-03-01T10:00:00Z", "message": {"role": "user", "content": prompt},
        });
        format!("{record}\n")
    }

    fn say(&self, prompt: &str) {
        self.append(&self.line(prompt));
    }

    fn append(&self, text: &str) {
        fs::OpenOptions::new().append(true).open(&self.file).unwrap().write_all(text.as_bytes()).unwrap();
    }

    /// None while the server does not have the session.
    fn export(&self, kcap: &Installation) -> Option<Value> {
        let (status, export) = kcap.get(&format!("/api/sessions/{}/export?format=json", self.id));
        (status == 200).then_some(export)
    }

    fn prompts(&self, kcap: &Installation) -> Vec<String> {
        let export = self.export(kcap).unwrap_or_default();
        let prompts = export["events"].as_array().into_iter().flatten().filter(|event| event["kind"] == "user_message");
        prompts.map(|event| event["text"].as_str().unwrap().to_owned()).collect()
    }
}

fn sessions(kcap: &Installation, repo: &str) -> Vec<String> {
    let page = kcap.get(&format!("/api/sessions/listing?state=all&repo={repo}")).1;
    let ids = page["items"].as_array().unwrap().iter().map(|item| item["session_id"].as_str().unwrap().to_owned());
    ids.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

fn git(kcap: &Installation, folder: impl AsRef<Path>, arguments: &[&str]) {
    let folder = kcap.home().join(folder);
    fs::create_dir_all(&folder).unwrap();
    let mut git = kcap.program("git");
    let output =
        git.current_dir(folder).args(["-c", "user.name=t", "-c", "user.email=t@example.com"]).args(arguments).output();
    assert!(output.as_ref().unwrap().status.success(), "{output:?}");
}

fn repository(kcap: &Installation, folder: &str, name: &str) {
    git(kcap, folder, &["init", "--initial-branch", "trunk"]);
    git(kcap, folder, &["remote", "add", "origin", &format!("git@example.com:{name}.git")]);
}
