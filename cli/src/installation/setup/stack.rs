//! Setup's first step: the database, the binary and a running server.

use std::ops::Range;

use anyhow::{Context, Result, anyhow};
use console::style;
use kcap_runtime::{Program, Runtime};

use super::Setup;
use crate::{
    config::Config,
    installation::{
        Installation, USUAL_PORT, binary, cluster,
        condition::PortTaken,
        database,
        embeddings::fetch_program,
        lifecycle::{RunFiles, Turn},
        network::Network,
        removal,
        report::{Code, Event},
        server_environment,
        service::Service,
        upgrade::{Build, Idle, Outcome, Upgrade},
    },
    paths::create_private_dir,
    show::ask,
};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const USUAL_PORTS: Range<u16> = USUAL_PORT..USUAL_PORT + 100;
/// Below the ports that the system lends to outgoing connections, one of which could hold ours at the next start.
const ANY_PORT: Range<u16> = 20000..32000;

impl Setup<'_> {
    pub(super) async fn install_stack(&self) -> Result<Installation> {
        let (paths, report) = (self.paths, self.report);
        report.say(format_args!("{}\n", style(format_args!("kcap {VERSION}")).bold()));
        if Installation::find(paths)?.is_none() {
            self.get_consent()?;
        }
        let turn = Turn::take(paths).await.map_err(|error| Code::LifecycleBusy.because(error))?;
        removal::finish_purge(paths)?;
        let earlier = Installation::find(paths)?;
        let plan = if earlier.is_some() { "reuse" } else { "install" };
        let earlier =
            earlier.unwrap_or_else(|| Installation { id: uuid::Uuid::new_v4().to_string(), ..<_>::default() });
        let mut installation =
            Installation { environment: server_environment(paths), uninstalled: false, ..earlier.clone() };
        installation.network =
            if self.options.no_listen { Network::default() } else { self.options.network.or(&earlier.network) };
        installation.database_url = self.choose_database(&earlier).await?;
        report.event(Event::PreflightPassed { plan, version: VERSION, root: paths.root.clone() });
        installation.port = self.choose_port(earlier.port)?;
        report.event(Event::PortChosen { port: installation.port });

        let mut fetched = installation.database_url.is_none() && self.prepare_cluster().await?;
        fetched |= self.settle_meaning(&mut installation).await?;
        installation.answers.no_service =
            !self.options.service && (self.options.no_service || earlier.answers.no_service);

        // The old server goes first: were this run cut short, the next could not tell that it was out of date.
        let new_build = !binary::is_current(paths) && !self.upgraded(&turn, &earlier).await?;
        if new_build || fetched || !runs_alike(&earlier, &installation) {
            turn.halt().await?;
        }
        if new_build {
            binary::install(paths)?;
        }
        self.settle_service(&turn, &mut installation).await?;
        installation.save(paths)?;
        self.choose_server(&installation.url(), false)?;

        if RunFiles::of(paths).server_is_running() {
            report.event(Event::Reused);
        } else {
            report.event(Event::Starting { unit: installation.service.as_ref().map(|service| service.name.clone()) });
        }
        turn.start(&installation).await.map_err(|error| Code::StartFailed.because(error))?;
        report.event(Event::Ready { server_url: installation.url() });
        installation.committed = true;
        installation.save(paths)?;
        self.remove_unused_models(&installation)?;
        self.announce(&installation);
        Ok(installation)
    }

    /// A build that would change the data goes in as an upgrade, or not at all. Returns false if it can just be copied.
    async fn upgraded(&self, turn: &Turn<'_>, earlier: &Installation) -> Result<bool> {
        if !earlier.committed || !Build::of(&self.paths.binary()).is_ok_and(|installed| installed != Build::running()) {
            return Ok(false);
        }
        let outcome = Upgrade::new(turn, earlier, self.report).to(None).await;
        match outcome.map_err(|failure| failure.code.because(failure.error))? {
            Outcome::Upgraded { from_version, .. } => {
                self.report.done(format_args!("Upgraded from kcap {from_version}"))
            }
            Outcome::NothingToDo { reason: Idle::StackNewer, .. } => {
                self.report.note("A later build is installed, and stays")
            }
            Outcome::NothingToDo { .. } => {}
        }
        Ok(true)
    }

    /// Makes it the server that this machine records into, and that commands talk to.
    pub(super) fn choose_server(&self, url: &str, allow_http: bool) -> Result<()> {
        let edited = Config::edit(self.paths, |config| {
            config["server_url"] = toml_edit::value(url);
            config.remove("profile");
            config.remove("allow_http");
            if allow_http {
                config["allow_http"] = toml_edit::value(true);
            }
            Ok(())
        });
        edited.map(drop)
    }

    fn get_consent(&self) -> Result<()> {
        let flags = [("--single-user", self.options.single_user), ("--yes", self.options.yes)];
        let missing: Vec<_> = flags.into_iter().filter(|(_, given)| !given).map(|(flag, _)| flag).collect();
        let refusal = |message| Err(Code::AnswerRequired.because(anyhow!("{message}")));
        if !self.options.can_ask() && !missing.is_empty() {
            return refusal(format!(
                "setup cannot ask here; pass {} to agree to the installation",
                missing.join(" and ")
            ));
        }
        if !self.options.yes {
            self.report.say(format_args!(
                "kcap records your coding agents' sessions into a server that runs on this machine, for you alone.\n\
                 It needs no sudo, and keeps its data in {}.\n",
                self.paths.root.display()
            ));
            if !ask::confirm("Install kcap?", true)? {
                return refusal("nothing was installed".to_owned());
            }
        }
        Ok(())
    }

    async fn choose_database(&self, earlier: &Installation) -> Result<Option<String>> {
        let Some(url) = &self.options.database_url else { return Ok(earlier.database_url.clone()) };
        database::check_address(url, earlier).map_err(|error| Code::InvalidArguments.because(error))?;
        database::check_usable(url).await.map_err(|error| Code::DatabaseUnusable.because(error))?;
        Ok(Some(url.clone()))
    }

    /// `earlier` is 0 in a new installation.
    fn choose_port(&self, earlier: u16) -> Result<u16> {
        let is_free = |port: &u16| PortTaken::check(*port).is_none();
        let free = match self.options.port {
            Some(port) if port != 0 && port != earlier => {
                return PortTaken::check(port).map_or(Ok(port), |taken| Err(taken.into()));
            }
            _ if earlier != 0 => Some(earlier),
            Some(_) => (0..100).map(|_| rand::random_range(ANY_PORT)).find(is_free),
            None => USUAL_PORTS.into_iter().find(is_free),
        };
        free.context("no free port was found; name one with --port")
    }

    /// Returns whether Postgres had to be fetched.
    async fn prepare_cluster(&self) -> Result<bool> {
        let fetched = fetch_program(self.paths, Program::Postgres, self.report).await;
        let fetched = fetched.map_err(|error| Code::DownloadFailed.because(error))?;
        let cluster = cluster(self.paths);
        if !cluster.exists() {
            create_private_dir(&self.paths.data())?;
            let prefix = Runtime::at(&self.paths.runtime).prefix(Program::Postgres);
            cluster.create(&prefix).context("cannot create the database")?;
            self.report.done("Created a private database");
        }
        Ok(fetched)
    }

    /// A service is a convenience: without one, hooks and commands start the server.
    pub(super) async fn settle_service(&self, turn: &Turn<'_>, installation: &mut Installation) -> Result<()> {
        if installation.answers.no_service {
            if let Some(service) = installation.service.take() {
                turn.halt().await?;
                service.remove()?;
            }
        } else if let Some(service) = Service::available(self.paths, installation) {
            match service.install(self.paths, installation) {
                Ok(()) if installation.service.replace(service).is_none() => turn.halt().await?,
                Ok(()) => {}
                Err(error) => {
                    self.report.warn(format_args!("The server will not start at login: {error:#}"));
                    installation.service = None;
                }
            }
        }
        Ok(())
    }

    fn announce(&self, installation: &Installation) {
        let (report, server_url) = (self.report, installation.url());
        report.done(match &installation.service {
            Some(service) => format!("The server is running at {server_url}, and starts at login ({})", service.name),
            None => format!("The server is running at {server_url}; a hook or command starts it when it is down"),
        });
        if let Ok(Some(address)) = installation.network.address() {
            report
                .done(format_args!("Other machines reach it at {address}; `kcap machine create NAME` lets one record"));
        }
        match binary::link(self.paths) {
            Some(warning) => report.warn(warning),
            None => report.done("The kcap command is on your PATH"),
        }
        let installation_id = installation.id.clone();
        report.event(Event::Committed { server_url, installation_id, port: installation.port, version: VERSION });
    }
}

/// Whether a server started from one record will do for the other. The PATH differs from shell to shell.
fn runs_alike(earlier: &Installation, now: &Installation) -> bool {
    let settings = |installation: &Installation| {
        let Installation { port, network, database_url, mut environment, embeddings, .. } = installation.clone();
        environment.remove("PATH");
        (port, network, database_url, environment, embeddings.filter(|choice| choice.model().is_some()))
    };
    settings(earlier) == settings(now)
}
