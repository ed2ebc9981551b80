//! Setup's first step on a machine that records into another's server: its token, the binary and a running recorder.

use anyhow::{Result, anyhow};
use kcap_api::status::Scope;

use super::Setup;
use crate::{
    client::Enrolment,
    config::Config,
    installation::{
        Installation, Role, binary,
        lifecycle::Turn,
        report::{Code, Event},
        server_environment,
    },
    paths::write_private,
};

impl Setup<'_> {
    /// Returns the installation and the server's address.
    pub(super) async fn join_server(&self, address: &str) -> Result<(Installation, String)> {
        let (paths, options, report) = (self.paths, self.options, self.report);
        if Installation::find(paths)?.is_some() {
            let advice = "this machine has a server of its own. `kcap profile add` lets commands reach another; to \
                          record there instead, back up and run `kcap local uninstall --purge` first";
            return Err(Code::InvalidArguments.because(anyhow!(advice)));
        }
        let config = Config::load(paths)?;
        let is_known = config.server_url.as_deref() == Some(address.trim_end_matches('/'));
        let allow_http = options.network.allow_http || is_known && config.allow_http;
        let saved = paths.read_token(Scope::Record).ok().filter(|_| is_known);
        let enrolment = Enrolment::with(address, allow_http, saved, options.can_ask()).await;
        let Enrolment { url, token, bearer } = enrolment.map_err(|error| Code::InvalidArguments.because(error))?;

        let turn = Turn::take(paths).await.map_err(|error| Code::LifecycleBusy.because(error))?;
        let fresh = || Installation { id: uuid::Uuid::new_v4().to_string(), role: Role::Recorder, ..<_>::default() };
        let earlier = Installation::find_either(paths)?.unwrap_or_else(fresh);
        let mut installation = Installation { environment: server_environment(paths), committed: true, ..earlier };
        installation.answers.no_service = !options.service && (options.no_service || installation.answers.no_service);
        turn.halt().await?;
        if !binary::is_current(paths) {
            binary::install(paths)?;
        }
        // It is the only one that this machine has. The server says what it may do.
        for scope in [Scope::Record, Scope::Agent, Scope::Owner] {
            write_private(&paths.token_file(scope), &token)?;
        }
        self.choose_server(&url, allow_http)?;
        self.settle_service(&turn, &mut installation).await?;
        installation.save(paths)?;
        turn.start(&installation).await.map_err(|error| Code::StartFailed.because(error))?;

        report.event(Event::Ready { server_url: url.clone() });
        let name = bearer.machine.map(|machine| format!(" as {machine}")).unwrap_or_default();
        report.done(format_args!("This machine records into {url}{name}"));
        if bearer.scope == Scope::Record {
            report
                .note("Its token can only record, so search and the agents' tools work on the server's machine alone");
        }
        if let Some(warning) = binary::link(paths) {
            report.warn(warning);
        }
        Ok((installation, url))
    }
}
