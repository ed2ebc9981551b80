//! How other machines reach the server.

use std::{
    io::ErrorKind,
    net::{Ipv4Addr, SocketAddr},
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;
use url::Url;

use super::condition::PortTaken;
use crate::client::parse_address;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[command(next_help_heading = "Other machines")]
pub struct Network {
    /// Also listen on this address, such as 0.0.0.0:9473
    #[arg(long, value_name = "IP:PORT")]
    pub listen: Option<SocketAddr>,
    /// The address by which other machines reach the server, such as a TLS proxy's https://kcap.example.com
    #[arg(long, value_name = "URL")]
    pub public_url: Option<String>,
    /// Agree that tokens and sessions cross the network unencrypted
    #[arg(long)]
    pub allow_http: bool,
}

impl Network {
    /// These flags if any was given, else what setup remembers.
    pub fn or(&self, remembered: &Self) -> Self {
        if self.listen.is_some() || self.public_url.is_some() { self.clone() } else { remembered.clone() }
    }

    /// The address that other machines use. It is an error if a token could not safely be sent there.
    pub fn address(&self) -> Result<Option<Url>> {
        let address = match (&self.public_url, self.listen) {
            (Some(url), _) => url.clone(),
            (None, Some(listen)) => {
                ensure!(!listen.ip().is_unspecified(), "say by which name others reach {listen}, with --public-url");
                format!("http://{listen}")
            }
            (None, None) => return Ok(None),
        };
        let url = parse_address(&address, self.allow_http)?;
        ensure!(url.path() == "/", "--public-url cannot have a path; give kcap a host name or a port of its own");
        Ok(Some(url))
    }

    /// This machine's own commands always find the server on `port` of loopback.
    pub async fn bind(&self, port: u16) -> Result<Vec<TcpListener>> {
        let own = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
        let covers_own = |listen: SocketAddr| listen == own || listen.port() == port && listen.ip().is_unspecified();
        let mut listeners = Vec::new();
        for address in self.listen.into_iter().chain((!self.listen.is_some_and(covers_own)).then_some(own)) {
            listeners.push(match TcpListener::bind(address).await {
                Err(error) if error.kind() == ErrorKind::AddrInUse => Err(PortTaken::by_whom(address.port()))?,
                listener => listener.with_context(|| format!("cannot listen on {address}"))?,
            });
        }
        Ok(listeners)
    }
}
