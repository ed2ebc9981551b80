//! A throwaway installation in a HOME of its own, driven through the real binary.

use std::{
    collections::BTreeMap,
    env,
    ffi::{OsStr, OsString},
    fs,
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Output, Stdio},
    thread,
    time::{Duration, Instant},
};

use reqwest::{Method, RequestBuilder};
use serde_json::Value;
use sqlx::{AssertSqlSafe, Connection, PgConnection, postgres::PgConnectOptions};
use tempfile::TempDir;

use super::{http, ollama};

pub const KCAP: &str = env!("CARGO_BIN_EXE_kcap");
pub const UNATTENDED: [&str; 5] = ["setup", "--local", "--single-user", "--yes", "--no-prompt"];
/// No embeddings, no wired agents and no import.
pub const QUIET: [&str; 3] = ["--no-embeddings", "--skip-harnesses", "--skip-import"];

pub struct Installation {
    home: TempDir,
    environment: BTreeMap<OsString, OsString>,
    /// Its own database on the server at `KCAP_TEST_DATABASE_URL`.
    database: Option<String>,
}

impl Installation {
    /// A running server that searches by keyword, with no agent wired and nothing imported.
    pub fn new() -> Self {
        Self::with_flags(&QUIET)
    }

    /// A running server, set up with these flags besides the unattended ones, `--no-service` and `--port 0`.
    pub fn with_flags(flags: &[&str]) -> Self {
        let installation = Self::bare();
        installation.setup(flags);
        installation
    }

    /// A HOME in which setup has not run.
    pub fn bare() -> Self {
        let home =
            tempfile::Builder::new().prefix("kcap-").tempdir_in(env::temp_dir().canonicalize().unwrap()).unwrap();
        let runtime = env::var_os("KCAP_RUNTIME_DIR").map(|folder| std::path::absolute(folder).unwrap());
        let runtime = runtime.unwrap_or_else(|| Path::new(env!("CARGO_TARGET_TMPDIR")).join("runtime"));
        let reaches_downloads = |name: &str| name.starts_with("SSL_CERT_") || name.to_uppercase().ends_with("_PROXY");
        let environment = env::vars_os().filter(|(name, _)| reaches_downloads(&name.to_string_lossy())).collect();
        let mut installation = Self { home, environment, database: None };
        let home = installation.home().to_owned();
        installation.set_env("HOME", &home);
        installation.set_env("PATH", format!("{}/.local/bin:/usr/bin:/bin", home.display()));
        installation.set_env("TZ", "UTC");
        installation.set_env("KCAP_RUNTIME_DIR", runtime);
        installation.set_env("OLLAMA_HOST", ollama::absent());
        if let Ok(server) = env::var("KCAP_TEST_DATABASE_URL") {
            let name = format!("kcap_test_{}", uuid::Uuid::new_v4().simple());
            administer(&server, format!("CREATE DATABASE {name} TEMPLATE template0 ENCODING 'UTF8'")).unwrap();
            let mut url: url::Url = server.parse().unwrap();
            url.set_path(&name);
            installation.set_env("KCAP_DATABASE_URL", url.as_str());
            installation.database = Some(name);
        }
        // Setup finds this build in place and copies nothing. Across file systems the link fails, and it copies.
        fs::create_dir_all(installation.binary().parent().unwrap()).unwrap();
        let _ = fs::hard_link(KCAP, installation.binary());
        installation
    }

    /// Sets a variable for every later command. The server sees only those that setup keeps for it.
    pub fn set_env(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.environment.insert(name.into(), value.as_ref().into());
    }

    pub fn unset_env(&mut self, name: &str) {
        self.environment.remove(OsStr::new(name));
    }

    /// Runs setup, which must succeed, and returns what it printed.
    pub fn setup(&self, flags: &[&str]) -> String {
        self.run(&[&UNATTENDED[..], &["--no-service", "--port", "0"], flags].concat())
    }

    pub fn home(&self) -> &Path {
        self.home.path()
    }

    pub fn root(&self) -> PathBuf {
        let chosen = self.environment.get(OsStr::new("KCAP_LOCAL_ROOT"));
        chosen.map_or_else(|| self.home().join(".local/share/kcap-local"), PathBuf::from)
    }

    pub fn config_dir(&self) -> PathBuf {
        self.home().join(".config/kcap-local")
    }

    pub fn binary(&self) -> PathBuf {
        self.root().join("bin/current/kcap")
    }

    /// Writes a file under HOME, and the folders above it.
    pub fn write(&self, relative: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let file = self.home().join(relative);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, content).unwrap();
        file
    }

    /// Any program, in HOME and with this installation's environment alone.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.environment).current_dir(self.home()).stdin(Stdio::null());
        command
    }

    /// A kcap command, to be given a folder or input, or spawned.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(if self.binary().exists() { self.binary() } else { KCAP.into() });
        command.args(args);
        command
    }

    pub fn output(&self, args: &[&str]) -> Output {
        self.command(args).output().unwrap()
    }

    /// Runs a command with this on its standard input.
    pub fn output_given(&self, args: &[&str], input: &str) -> Output {
        let mut command = self.command(args);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        // It may refuse before it reads.
        let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
        child.wait_with_output().unwrap()
    }

    /// Runs statements in the running server's database, behind its back.
    #[track_caller]
    pub fn sql(&self, statements: &str) {
        self.try_sql(statements).unwrap();
    }

    /// Waits until another connection to the server's database runs a statement that is `like` this.
    pub fn await_statement(&self, like: &str) {
        let running = format!(
            "select from pg_stat_activity where datname = current_database() and state = 'active' and query like '{like}'"
        );
        eventually(like, || self.try_sql(&format!("do $$ begin assert exists ({running}); end $$")).ok());
    }

    fn try_sql(&self, statements: &str) -> sqlx::Result<()> {
        let private =
            || PgConnectOptions::new().socket(self.root().join("run")).port(5432).username("kcap").database("postgres");
        let external = self.environment.get(OsStr::new("KCAP_DATABASE_URL"));
        let database = external.map_or_else(private, |url| url.to_str().unwrap().parse().unwrap());
        execute(&database, statements.to_owned())
    }

    /// The standard output of a command that must succeed.
    #[track_caller]
    pub fn run(&self, args: &[&str]) -> String {
        let output = self.output(args);
        assert!(output.status.success(), "kcap {args:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// The standard error of a command that must fail.
    #[track_caller]
    pub fn fail(&self, args: &[&str]) -> String {
        let output = self.output(args);
        assert!(!output.status.success(), "kcap {args:?} succeeded: {}", String::from_utf8_lossy(&output.stdout));
        String::from_utf8(output.stderr).unwrap()
    }

    /// What a command printed, as JSON. Pass `--json` yourself.
    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Value {
        let printed = self.run(args);
        serde_json::from_str(&printed).unwrap_or_else(|error| panic!("kcap {args:?}: {error}: {printed}"))
    }

    /// `kcap local status --json`, in whatever state the server is.
    pub fn status(&self) -> Value {
        serde_json::from_slice(&self.output(&["local", "status", "--json"]).stdout).unwrap()
    }

    /// `http://127.0.0.1:PORT`.
    pub fn url(&self) -> String {
        let config: toml::Table = fs::read_to_string(self.config_dir().join("config.toml")).unwrap().parse().unwrap();
        config["server_url"].as_str().unwrap().to_owned()
    }

    /// The token of a scope: `record`, `agent` or `owner`.
    pub fn token(&self, scope: &str) -> String {
        fs::read_to_string(self.config_dir().join("tokens").join(scope)).unwrap()
    }

    /// A request with no token, for [`http::send`] or [`http::send_for_json`].
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        http::request(method, &format!("{}{path}", self.url()))
    }

    /// As the owner.
    pub fn get(&self, path: &str) -> (u16, Value) {
        http::send_for_json(self.request(Method::GET, path).bearer_auth(self.token("owner")))
    }

    /// As the owner.
    pub fn post(&self, path: &str, body: &Value) -> (u16, Value) {
        http::send_for_json(self.request(Method::POST, path).bearer_auth(self.token("owner")).json(body))
    }
}

impl Drop for Installation {
    fn drop(&mut self) {
        let is_recorder = self.root().join("recorder.json").exists();
        let _ = self.command(if is_recorder { &["watch", "--stop"] } else { &["local", "stop"] }).output();
        if thread::panicking()
            && let Ok(log) = self.command(&["local", "logs", "-n", "30"]).output()
        {
            eprintln!("The server's log:\n{}", String::from_utf8_lossy(&log.stdout));
        }
        if let (Some(name), Ok(server)) = (&self.database, env::var("KCAP_TEST_DATABASE_URL")) {
            let _ = administer(&server, format!("DROP DATABASE {name} WITH (FORCE)"));
        }
    }
}

fn administer(server: &str, statement: String) -> sqlx::Result<()> {
    execute(&server.parse()?, statement)
}

/// In a thread of its own, so that async tests may create and drop installations too.
fn execute(database: &PgConnectOptions, statement: String) -> sqlx::Result<()> {
    let execute = async {
        let mut connection = PgConnection::connect_with(database).await?;
        sqlx::raw_sql(AssertSqlSafe(statement)).execute(&mut connection).await.map(drop)
    };
    thread::scope(|scope| scope.spawn(|| http::RUNTIME.block_on(execute)).join().unwrap())
}

/// Asks until there is an answer. The deadline is only there to end a test that has failed.
#[track_caller]
pub fn eventually<T>(what: &str, mut answer: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(180);
    loop {
        if let Some(answer) = answer() {
            return answer;
        }
        assert!(Instant::now() < deadline, "never happened: {what}");
        thread::sleep(Duration::from_millis(40));
    }
}
