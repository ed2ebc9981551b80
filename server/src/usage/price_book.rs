//! Keeping stored costs in step with the price table and the user's own prices.

use std::{
    io::ErrorKind,
    sync::{Arc, PoisonError, RwLock},
};

use axum::http::StatusCode;
use kcap_api::Usd;
use xxhash_rust::xxh3::xxh3_64;

use super::{Metered, Prices, prices::SHIPPED};
use crate::{ApiError, App, Result, changes::Write};

/// The prices in force, and the text of the user's file that they came from.
#[derive(Default)]
pub(crate) struct PriceBook(RwLock<(Arc<Prices>, Option<String>)>);

impl PriceBook {
    pub fn current(&self) -> Arc<Prices> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).0.clone()
    }

    fn is_from(&self, own: &str) -> bool {
        self.0.read().unwrap_or_else(PoisonError::into_inner).1.as_deref() == Some(own)
    }

    fn replace(&self, prices: Arc<Prices>, own: Option<String>) {
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = (prices, own);
    }
}

pub fn current_prices(app: &App) -> Arc<Prices> {
    app.prices.current()
}

#[derive(sqlx::FromRow)]
struct Stored {
    thread: i32,
    key: i64,
    cost: Option<Usd>,
    #[sqlx(flatten)]
    metered: Metered,
}

/// Takes up a change to the user's prices, and prices stored calls again if need be.
pub async fn refresh_prices(app: &App) -> Result<()> {
    let file = &app.settings.prices_file;
    let invalid = |cause: String| {
        ApiError::new(StatusCode::UNPROCESSABLE_ENTITY, format!("{} is not valid: {cause}", file.display()))
    };
    let own = match std::fs::read_to_string(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(String::new()),
        read => read.map_err(|cause| invalid(cause.to_string())),
    };
    if own.as_ref().is_ok_and(|own| app.prices.is_from(own)) {
        return Ok(());
    }
    let mut write = Write::begin(app).await?;
    let (prices, own) =
        match own.and_then(|own| Ok((Prices::with(&own).map_err(|cause| invalid(cause.to_string()))?, own))) {
            Ok((prices, own)) => (Arc::new(prices), own),
            Err(error) => {
                // Recording goes on at the shipped prices, and everything is priced again once the file is mended.
                app.prices.replace(Arc::new(Prices::with("").map_err(ApiError::internal)?), None);
                sqlx::query("update archive set prices = ''").execute(write.db()).await?;
                write.commit().await?;
                return Err(error);
            }
        };
    let fingerprint = format!("{:x}-{:x}", xxh3_64(SHIPPED.as_bytes()), xxh3_64(own.as_bytes()));
    if sqlx::query("update archive set prices = $1 where prices <> $1")
        .bind(fingerprint)
        .execute(write.db())
        .await?
        .rows_affected()
        > 0
    {
        reprice(&mut write, &prices).await?;
    }
    app.prices.replace(prices.clone(), None);
    write.commit().await?;
    app.prices.replace(prices, Some(own));
    Ok(())
}

async fn reprice(write: &mut Write, prices: &Prices) -> Result<()> {
    let mut after = (0, i64::MIN);
    loop {
        let sql = "select * from calls where (thread, key) > ($1, $2) order by thread, key limit 20000";
        let mut calls: Vec<Stored> = sqlx::query_as(sql).bind(after.0).bind(after.1).fetch_all(write.db()).await?;
        let Some(last) = calls.last() else { return Ok(()) };
        after = (last.thread, last.key);
        calls.retain_mut(|call| std::mem::replace(&mut call.cost, prices.cost(&call.metered)) != call.cost);
        sqlx::query(
            "update calls c set cost = w.cost from unnest($1::integer[], $2::bigint[], $3::bigint[]) w (thread, key, cost)
             where c.thread = w.thread and c.key = w.key",
        )
        .bind(calls.iter().map(|call| call.thread).collect::<Vec<_>>())
        .bind(calls.iter().map(|call| call.key).collect::<Vec<_>>())
        .bind(calls.iter().map(|call| call.cost.map(|cost| cost.0)).collect::<Vec<_>>())
        .execute(write.db())
        .await?;
    }
}
