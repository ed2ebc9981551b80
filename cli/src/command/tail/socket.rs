//! One connection to one of the server's streams.

use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::StreamExt;
use reqwest::{Method, StatusCode, Upgraded, Version, header};
use serde::{Serialize, de::DeserializeOwned};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        Message,
        handshake::client::generate_key,
        protocol::{Role, WebSocketConfig},
    },
};

use crate::client::{Client, Refused};

/// The server pings twice a minute.
const DEAD_AFTER: Duration = Duration::from_secs(75);

pub struct Socket(WebSocketStream<Upgraded>);

impl Socket {
    /// The handshake goes through the REST client, for its token, certificates and proxy settings.
    pub async fn open(client: &Client, path: &[&str], query: &impl Serialize) -> Result<Self> {
        let request = client
            .request(Method::GET, path)
            .query(query)
            .version(Version::HTTP_11)
            .header(header::CONNECTION, "upgrade")
            .header(header::UPGRADE, "websocket")
            .header(header::SEC_WEBSOCKET_VERSION, "13")
            .header(header::SEC_WEBSOCKET_KEY, generate_key());
        let response = request.send().await.ok().context("the server is not answering; see `kcap local status`")?;
        let status = response.status();
        if status != StatusCode::SWITCHING_PROTOCOLS {
            return Err(Refused { status, message: format!("the server refused the stream with {status}") }.into());
        }
        // A frame that was refused for its size would come again on every reconnection.
        let config = WebSocketConfig::default().max_message_size(None).max_frame_size(None);
        Ok(Self(WebSocketStream::from_raw_socket(response.upgrade().await?, Role::Client, Some(config)).await))
    }

    /// `None` once the connection is lost.
    pub async fn next<T: DeserializeOwned>(&mut self) -> Result<Option<T>> {
        while let Ok(Some(Ok(message))) = tokio::time::timeout(DEAD_AFTER, self.0.next()).await {
            if let Message::Text(text) = message {
                return serde_json::from_str(&text).context("the server's stream was not understood");
            }
        }
        Ok(None)
    }
}
