//! Issuing, checking and revoking tokens.

use std::{
    collections::{HashMap, HashSet},
    sync::{Mutex, PoisonError, RwLock},
    time::{Duration, Instant},
};

use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use kcap_api::{
    status::{IssuedToken, Scope, TokenInfo},
    text::one_line,
};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use sqlx::PgPool;

use crate::{ApiError, App, Result};

const SIGN_IN_WINDOW: Duration = Duration::from_secs(600);

pub(crate) struct Keys {
    signing: EncodingKey,
    checking: DecodingKey,
    validation: Validation,
    /// The ids of tokens that are not revoked, so that a request needs no query.
    live: RwLock<HashSet<String>>,
    sign_in_codes: Mutex<HashMap<String, Instant>>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Claims {
    pub jti: String,
    pub scope: Scope,
    /// On a browser's cookie: the digest of the secret that its writes must carry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub browser: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub machine: Option<String>,
}

pub(super) enum Holder {
    Program,
    /// With the digest of its secret.
    Browser(String),
    Machine,
}

impl Keys {
    pub async fn load(db: &PgPool) -> anyhow::Result<Self> {
        let sql = "insert into signing_key (secret) values ($1)
                   on conflict (only_row) do update set secret = signing_key.secret returning secret";
        let secret: Vec<u8> = sqlx::query_scalar(sql).bind(rand::random::<[u8; 32]>()).fetch_one(db).await?;
        let live: Vec<String> =
            sqlx::query_scalar("select id from tokens where revoked_at is null").fetch_all(db).await?;
        // Tokens last until they are revoked: one that expired would stop recording without a word.
        let mut validation = Validation::new(Algorithm::HS256);
        validation.set_required_spec_claims::<&str>(&[]);
        Ok(Self {
            signing: EncodingKey::from_secret(&secret)?,
            checking: DecodingKey::from_secret(&secret)?,
            validation,
            live: RwLock::new(live.into_iter().collect()),
            sign_in_codes: Mutex::default(),
        })
    }

    pub(super) fn check(&self, token: &str) -> Option<Claims> {
        let claims = jsonwebtoken::decode::<Claims>(token, &self.checking, &self.validation).ok()?.claims;
        self.is_live(&claims.jti).then_some(claims)
    }

    pub fn is_live(&self, id: &str) -> bool {
        self.live.read().unwrap_or_else(PoisonError::into_inner).contains(id)
    }

    pub(super) fn bring_to_life(&self, claims: Claims) -> Result<IssuedToken> {
        let token = jsonwebtoken::encode(&Header::new(Algorithm::HS256), &claims, &self.signing);
        let token = token.map_err(ApiError::internal)?;
        self.live.write().unwrap_or_else(PoisonError::into_inner).insert(claims.jti.clone());
        Ok(IssuedToken { id: claims.jti, token })
    }

    pub(super) fn forget(&self, id: &str) {
        self.live.write().unwrap_or_else(PoisonError::into_inner).remove(id);
    }

    pub(super) fn new_sign_in_code(&self) -> String {
        let mut codes = self.sign_in_codes.lock().unwrap_or_else(PoisonError::into_inner);
        codes.retain(|_, made| made.elapsed() < SIGN_IN_WINDOW);
        let code = new_secret();
        codes.insert(code.clone(), Instant::now());
        code
    }

    pub(super) fn redeem_sign_in_code(&self, code: &str) -> bool {
        let made = self.sign_in_codes.lock().unwrap_or_else(PoisonError::into_inner).remove(code);
        made.is_some_and(|made| made.elapsed() < SIGN_IN_WINDOW)
    }
}

pub(super) fn new_secret() -> String {
    hex::encode(rand::random::<[u8; 16]>())
}

pub(super) fn digest(secret: &[u8]) -> String {
    hex::encode(Sha256::digest(secret))
}

pub async fn issue(app: &App, name: &str, scope: Scope) -> Result<IssuedToken> {
    sign(app, name, scope, Holder::Program).await
}

/// Sessions that arrive with this token show its name.
pub async fn issue_to_machine(app: &App, name: &str, scope: Scope) -> Result<IssuedToken> {
    sign(app, name, scope, Holder::Machine).await
}

pub(super) async fn sign(app: &App, name: &str, scope: Scope, holder: Holder) -> Result<IssuedToken> {
    let (id, name) = (hex::encode(rand::random::<[u8; 6]>()), one_line(name, 100));
    if name.is_empty() {
        return Err(ApiError::bad_request("a token needs a name"));
    }
    let (browser, machine) = match holder {
        Holder::Program => (None, None),
        Holder::Browser(digest) => (Some(digest), None),
        Holder::Machine => (None, Some(name.clone())),
    };
    let insert = sqlx::query("insert into tokens (id, name, scope, machine) values ($1, $2, $3, $4)");
    insert.bind(&id).bind(name).bind(scope).bind(machine.is_some()).execute(&app.db).await?;
    app.keys.bring_to_life(Claims { jti: id, scope, browser, machine })
}

/// The scope of a bearer token that is ours and not revoked.
pub fn scope_of(app: &App, token: &str) -> Option<Scope> {
    app.keys.check(token).filter(|claims| claims.browser.is_none()).map(|claims| claims.scope)
}

pub async fn list(app: &App) -> Result<Vec<TokenInfo>> {
    Ok(sqlx::query_as("select * from tokens order by revoked_at is not null, created_at desc")
        .fetch_all(&app.db)
        .await?)
}

pub async fn revoke(app: &App, id: &str) -> Result<TokenInfo> {
    let sql = "update tokens set revoked_at = coalesce(revoked_at, now()) where id = $1 returning *";
    let token = sqlx::query_as(sql).bind(id).fetch_optional(&app.db).await?;
    app.keys.forget(id);
    token.ok_or_else(|| ApiError::not_found("there is no token with that id"))
}
