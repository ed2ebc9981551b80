//! The systemd user unit or launchd agent that starts the server at login, and again when it fails.

use std::{
    env, fs,
    path::PathBuf,
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::Installation;
use crate::paths::{Paths, write_private};

/// launchd goes on unloading a job for some seconds after `bootout` returns, and refuses to load it meanwhile.
const UNLOAD_PATIENCE: Duration = Duration::from_secs(15);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Service {
    pub supervisor: Supervisor,
    pub name: String,
    pub file: PathBuf,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Supervisor {
    Systemd,
    Launchd,
}

impl Service {
    /// The service that this installation would have, if this user has a supervisor to run it.
    pub fn available(paths: &Paths, installation: &Installation) -> Option<Self> {
        // Installations under other roots may have the same supervisor.
        let name = match paths.root == paths.home.join(".local/share/kcap-local") {
            true => "kcap-local".to_owned(),
            false => format!("kcap-local-{:.8}", installation.id),
        };
        if cfg!(target_os = "macos") {
            run(launchctl(&["print", &launchd_domain()])).ok()?;
            let file = paths.home.join(format!("Library/LaunchAgents/{name}.plist"));
            return Some(Self { supervisor: Supervisor::Launchd, name, file });
        }
        run(systemctl(&["show-environment"])).ok()?;
        let config = env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
        let file = config.unwrap_or_else(|| paths.home.join(".config")).join(format!("systemd/user/{name}.service"));
        Some(Self { supervisor: Supervisor::Systemd, name, file })
    }

    /// Writes the service and enables it, without starting the server.
    pub fn install(&self, paths: &Paths, installation: &Installation) -> Result<()> {
        let definition = self.definition(paths, installation);
        if fs::read_to_string(&self.file).is_ok_and(|written| written == definition) {
            return Ok(());
        }
        write_private(&self.file, definition)?;
        if self.supervisor == Supervisor::Launchd {
            return Ok(());
        }
        let enabled = run(systemctl(&["daemon-reload"])).and_then(|()| run(systemctl(&["enable", &self.name])));
        enabled.inspect_err(|_| drop(fs::remove_file(&self.file)))
    }

    pub fn remove(&self) -> Result<()> {
        // The supervisor may be out of reach, or not know the service. Without its file it is gone by the next login.
        let _ = run(match self.supervisor {
            Supervisor::Systemd => systemctl(&["disable", "--now", &self.name]),
            Supervisor::Launchd => launchctl(&["bootout", &self.launchd_target()]),
        });
        if self.file.exists() {
            fs::remove_file(&self.file).with_context(|| format!("cannot remove {}", self.file.display()))?;
        }
        Ok(())
    }

    /// Starts a server that is not running.
    pub fn start(&self) -> Result<()> {
        match self.supervisor {
            // `start` would wait out the pause that follows a failure.
            Supervisor::Systemd => run(systemctl(&["restart", &self.name])),
            Supervisor::Launchd => self.load_afresh(),
        }
    }

    /// launchd reads the file only when it loads it.
    fn load_afresh(&self) -> Result<()> {
        let was_loaded = run(launchctl(&["bootout", &self.launchd_target()])).is_ok();
        let since = Instant::now();
        loop {
            let loaded = run(launchctl(&["bootstrap", &launchd_domain(), &self.file.to_string_lossy()]));
            if loaded.is_ok() || !was_loaded || since.elapsed() > UNLOAD_PATIENCE {
                return loaded;
            }
            thread::sleep(Duration::from_millis(100));
        }
    }

    /// A command that asks for a start, and is harmless if the server has started meanwhile.
    pub fn nudge(&self) -> Command {
        match self.supervisor {
            Supervisor::Systemd => systemctl(&["start", "--no-block", &self.name]),
            Supervisor::Launchd => {
                // `kickstart` knows only a job that is loaded, and loading one starts it.
                let script = r#"launchctl kickstart "$1" || launchctl bootstrap "$2" "$3""#;
                let mut command = Command::new("/bin/sh");
                command.args(["-c", script, "sh", &self.launchd_target(), &launchd_domain()]).arg(&self.file);
                command
            }
        }
    }

    fn launchd_target(&self) -> String {
        format!("{}/{}", launchd_domain(), self.name)
    }

    fn definition(&self, paths: &Paths, installation: &Installation) -> String {
        let binary = paths.binary().to_string_lossy().into_owned();
        let words: Vec<_> = [&[binary.as_str()], installation.role.background_args()].concat();
        let variables = installation.environment.iter();
        let (template, command, environment): (_, Vec<_>, Vec<_>) = match self.supervisor {
            Supervisor::Systemd => (
                include_str!("../../../deploy/kcap-local.service"),
                unit_command(&words),
                variables.map(|(name, value)| unit_quoted(&format!("{name}={value}"))).collect(),
            ),
            Supervisor::Launchd => (
                include_str!("../../../deploy/kcap-local.plist"),
                words.into_iter().map(plist_string).collect(),
                variables.map(|(name, value)| format!("<key>{name}</key>{}", plist_string(value))).collect(),
            ),
        };
        let template = template.replace("@NAME@", &self.name);
        template.replace("@COMMAND@", &command.join(" ")).replace("@ENVIRONMENT@", &environment.join(" "))
    }
}

/// systemd refuses a program whose path holds a quote or a backslash. In an argument it takes them, and expands `$`.
fn unit_command(words: &[&str]) -> Vec<String> {
    if !words[0].contains(['\'', '"', '\\']) {
        return words.iter().copied().map(unit_quoted).collect();
    }
    ["/usr/bin/env"].iter().chain(words).map(|word| unit_quoted(&word.replace('$', "$$"))).collect()
}

fn unit_quoted(word: &str) -> String {
    format!("\"{}\"", word.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n").replace('%', "%%"))
}

fn plist_string(text: &str) -> String {
    format!("<string>{}</string>", text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"))
}

fn launchd_domain() -> String {
    format!("gui/{}", rustix::process::getuid().as_raw())
}

fn systemctl(args: &[&str]) -> Command {
    let mut command = Command::new("systemctl");
    command.arg("--user").args(args);
    command
}

fn launchctl(args: &[&str]) -> Command {
    let mut command = Command::new("launchctl");
    command.args(args);
    command
}

fn run(mut command: Command) -> Result<()> {
    let output = command.stdin(Stdio::null()).output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::unit_command;

    #[test]
    fn systemd_is_given_any_path_in_a_form_that_it_takes() {
        assert_eq!(unit_command(&["/a b$%/kcap", "watch"]).join(" "), r#""/a b$%%/kcap" "watch""#);
        assert_eq!(unit_command(&["/o'b$/kcap", "watch"]).join(" "), r#""/usr/bin/env" "/o'b$$/kcap" "watch""#);
    }
}
