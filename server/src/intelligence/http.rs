//! Calling a provider over HTTP, and trying again where its documentation says to.

use std::{sync::PoisonError, time::Duration};

use kcap_api::intelligence::{FailureCode, Provider, Purpose};
use reqwest::{Client, Response, header::HeaderMap, redirect::Policy};
use serde_json::Value;
use tokio::time::{Instant, sleep_until};
use url::{Host, Url};

use super::{Ask, Failure, ask::Reply, connection::Connection, wire};

const MOST_RETRIES: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
/// A provider that asks for a longer wait than this is not waited for.
const LONGEST_PAUSE: Duration = Duration::from_secs(90);
const LONGEST_REPLY: usize = 4 << 20;

/// A failed attempt.
struct Setback {
    failure: Failure,
    is_passing: bool,
    /// The wait that the provider asked for.
    retry_after: Option<Duration>,
}

impl From<Failure> for Setback {
    fn from(failure: Failure) -> Self {
        Self { failure, is_passing: false, retry_after: None }
    }
}

pub(super) async fn call(connection: &Connection, ask: &Ask<'_>) -> Result<Reply, Failure> {
    let (path, body) = wire::request(&connection.stored.settings, ask);
    let not_before = || connection.not_before.lock().unwrap_or_else(PoisonError::into_inner);
    let mut retries = 0;
    loop {
        let shared_pause = *not_before();
        sleep_until(shared_pause).await;
        let setback = match attempt(connection, path, &body).await {
            Ok(reply) => return Ok(wire::reply(connection.stored.settings.provider, &reply)),
            Err(setback) => setback,
        };
        let pause = setback
            .retry_after
            .unwrap_or_else(|| FIRST_PAUSE.mul_f64(4f64.powi(retries as i32) * rand::random_range(0.75..1.0)));
        if !setback.is_passing || retries == MOST_RETRIES || pause > LONGEST_PAUSE || ask.purpose == Purpose::Trial {
            return Err(setback.failure);
        }
        retries += 1;
        let mut until = not_before();
        *until = (*until).max(Instant::now() + pause);
    }
}

fn client<'a>(connection: &'a Connection, url: &Url) -> reqwest::Result<&'a Client> {
    if let Some(client) = connection.http.get() {
        return Ok(client);
    }
    // A redirect would take the key to an address that the user did not choose.
    let mut client = Client::builder().redirect(Policy::none()).connect_timeout(Duration::from_secs(10));
    let is_local = match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    };
    if is_local {
        client = client.no_proxy();
    }
    if url.scheme() == "http" {
        client = client.tls_certs_only([]);
    }
    let client = client.build()?;
    Ok(connection.http.get_or_init(|| client))
}

async fn attempt(connection: &Connection, path: &str, body: &Value) -> Result<Value, Setback> {
    let settings = &connection.stored.settings;
    let (name, base) = (settings.provider.label(), settings.url.as_deref().unwrap_or_default());
    let lost = |error: reqwest::Error| match error.is_timeout() && !error.is_connect() {
        // The provider may be charging for it, so it is not sent again.
        true => Setback::from(Failure::too_slow(settings.timeout_seconds.into())),
        false => {
            let cause = anyhow::Error::from(error);
            let failure = Failure::new(
                FailureCode::Unavailable,
                format!("{name} cannot be reached at {base}: {}", cause.root_cause()),
            );
            Setback { failure, is_passing: true, retry_after: None }
        }
    };
    let url = Url::parse(&format!("{base}/{path}"));
    let url =
        url.map_err(|cause| Failure::new(FailureCode::Misconfigured, format!("{base} is no address: {cause}")))?;
    let request = client(connection, &url).map_err(lost)?.post(url).json(body);
    let request = match (settings.provider, &connection.stored.key) {
        (Provider::Anthropic, Some(key)) => {
            request.header("x-api-key", &key.0).header("anthropic-version", "2023-06-01")
        }
        (_, Some(key)) => request.bearer_auth(&key.0),
        (_, None) => request,
    };
    let response = request.timeout(Duration::from_secs(settings.timeout_seconds.into())).send().await.map_err(lost)?;
    let (status, headers) = (response.status(), response.headers().clone());
    let reply: Value = serde_json::from_slice(&start_of(response).await.map_err(lost)?).unwrap_or_default();
    // OpenRouter has answered 200 by the time that a model fails, and puts the real status in the body.
    let error = [&reply["error"], &reply["choices"][0]["error"]].into_iter().find(|error| !error.is_null());
    let status = match error {
        None if status.is_success() => return Ok(reply),
        Some(error) if status.is_success() => error["code"].as_u64().unwrap_or(502),
        _ => status.as_u16().into(),
    };
    Err(refusal(name, status, &headers, error.unwrap_or(&reply)))
}

async fn start_of(mut response: Response) -> reqwest::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while bytes.len() < LONGEST_REPLY
        && let Some(chunk) = response.chunk().await?
    {
        bytes.extend(chunk);
    }
    Ok(bytes)
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name: &str| headers.get(name)?.to_str().ok();
    let number = |name: &str| header(name)?.trim().parse::<f64>().ok();
    let until_date = || {
        let date = jiff::fmt::rfc2822::parse(header("retry-after")?).ok()?;
        Some(date.timestamp().duration_since(jiff::Timestamp::now()).as_secs_f64())
    };
    let seconds =
        number("retry-after-ms").map(|millis| millis / 1000.0).or_else(|| number("retry-after")).or_else(until_date)?;
    Duration::try_from_secs_f64(seconds).ok()
}

/// What an HTTP status means for a call to a model.
pub(super) fn code_of(status: u64) -> FailureCode {
    match status {
        300..=399 | 401 | 403 | 404 | 405 | 498 => FailureCode::Misconfigured,
        402 => FailureCode::OutOfCredit,
        429 => FailureCode::RateLimited,
        408 | 409 | 500.. => FailureCode::Unavailable,
        _ => FailureCode::Rejected,
    }
}

/// These come as a 429 that no wait cures, or as a 400 that is no fault of the request.
fn is_out_of_credit(error: &Value) -> bool {
    let has = |field: &Value, words: &str| field.as_str().is_some_and(|text| text.contains(words));
    error["type"] == "insufficient_quota"
        || has(&error["details"]["error_code"], "spend_limit_reached")
        || has(&error["message"], "credit balance is too low")
        || has(&error["message"], "You have reached your specified")
}

fn refusal(name: &str, status: u64, headers: &HeaderMap, error: &Value) -> Setback {
    let retry_after = retry_after(headers);
    let code = match status {
        _ if is_out_of_credit(error) => FailureCode::OutOfCredit,
        // OpenRouter's limit on spending in flight, and its moderation of one prompt.
        402 if retry_after.is_some() => FailureCode::RateLimited,
        403 if error["metadata"]["reasons"].is_array() => FailureCode::Refused,
        status => code_of(status),
    };
    let is_passing = match headers.get("x-should-retry") {
        Some(advice) if code != FailureCode::OutOfCredit => advice == "true",
        _ => matches!(code, FailureCode::RateLimited | FailureCode::Unavailable),
    };
    let said = match error.as_str().or(error["message"].as_str()) {
        // What a provider says of a wrong key holds a part of it.
        _ if matches!(status, 401 | 498) => "the key was not accepted",
        said => said.unwrap_or("no reason given"),
    };
    Setback { failure: Failure::new(code, format!("{name} answered {status}: {said}")), is_passing, retry_after }
}
