//! placeholder while the server is written
use kcap_api::embedding::Provider;
use std::path::PathBuf;

pub struct Settings {
    pub database: sqlx::postgres::PgConnectOptions,
    pub installation_id: String,
    /// Where the keyword index lives.
    pub index_dir: PathBuf,
    /// The user's own prices, if the file exists.
    pub prices_file: PathBuf,
    /// The provider of new vectors, if any.
    pub embeddings: Option<Provider>,
    /// The provider before it, which answers searches until history is embedded again.
    pub previous_embeddings: Option<Provider>,
    /// Names besides loopback's by which clients may reach the server.
    pub public_hosts: Vec<String>,
    /// For the dashboard's settings page.
    pub config_file: PathBuf,
    pub root: PathBuf,
}
#[derive(Clone)]
pub struct App;
impl App {
    /// Connects, migrates and starts the background work.
    pub async fn start(_: Settings) -> anyhow::Result<Self> {
        unimplemented!()
    }
    /// Serves the API and `pages` until `stop` is cancelled, then finishes the background work and disconnects.
    pub async fn serve(
        self,
        _: tokio::net::TcpListener,
        _pages: axum::Router<App>,
        _stop: tokio_util::sync::CancellationToken,
    ) -> anyhow::Result<()> {
        unimplemented!()
    }
}
pub mod access {
    use kcap_api::status::*;
    pub async fn issue(_: &super::App, _name: &str, _: Scope) -> anyhow::Result<IssuedToken> {
        unimplemented!()
    }
    /// The scope of a token that is ours and not revoked.
    pub fn scope_of(_: &super::App, _token: &str) -> Option<Scope> {
        unimplemented!()
    }
}
