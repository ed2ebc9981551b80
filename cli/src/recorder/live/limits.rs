//! Passes on the plan limits that an agent notes in its transcripts.

use std::collections::HashMap;

use anyhow::Result;
use kcap_api::{Time, Vendor, limits::Limit};
use kcap_harness::{Allowance, Source};

use crate::{
    paths::Paths,
    recorder::{Agent, server::Server},
};

/// What the server was last told of each account.
#[derive(Default)]
pub struct Limits(HashMap<String, Vec<Allowance>>);

impl Limits {
    pub fn report(&mut self, paths: &Paths, server: &Server, agent: &Agent, transcript: &Source) -> Result<()> {
        let (allowances, account) = (agent.harness.allowances(transcript)?, agent.account_id());
        if allowances.is_empty() || self.0.get(&account) == Some(&allowances) {
            return Ok(());
        }
        let (vendor, label): (Vendor, _) = (agent.id().parse()?, agent.label(paths)?);
        let limit = |Allowance { period, used_percent, resets_at }| Limit {
            vendor: vendor.clone(),
            account: account.clone(),
            label: label.clone(),
            period,
            used_percent,
            resets_at,
            seen_at: Time::now(),
        };
        server.note_limits(&allowances.iter().cloned().map(limit).collect::<Vec<_>>())?;
        self.0.insert(account, allowances);
        Ok(())
    }
}
