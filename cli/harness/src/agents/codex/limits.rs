//! The plan's limits, which Codex notes in its rollout after each reply.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    path::Path,
};

use kcap_api::Time;
use serde_json::Value;

use crate::Allowance;

/// A reading further than this from the end is followed by a newer one when the turn ends.
const TAIL_BYTES: u64 = 64 << 10;

pub fn latest(rollout: &Path) -> io::Result<Vec<Allowance>> {
    let (mut file, mut tail) = (File::open(rollout)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
    file.take(TAIL_BYTES).read_to_end(&mut tail)?;
    Ok(String::from_utf8_lossy(&tail).lines().rev().find_map(reading).unwrap_or_default())
}

fn reading(line: &str) -> Option<Vec<Allowance>> {
    let record: Value = line.contains(r#""rate_limits""#).then(|| serde_json::from_str(line).ok())??;
    let limits = &record["payload"]["rate_limits"];
    // Some models have an allowance of their own, under another id.
    let is_plans = limits["limit_id"].as_str().is_none_or(|id| id == "codex");
    let allowances: Vec<_> = [&limits["primary"], &limits["secondary"]].into_iter().filter_map(allowance).collect();
    (is_plans && !allowances.is_empty()).then_some(allowances)
}

/// Which window is the primary one depends on the plan, so only its length names it.
fn allowance(window: &Value) -> Option<Allowance> {
    let hours = window["window_minutes"].as_u64()?.div_ceil(60);
    // The end of one period wavers by seconds from reading to reading.
    let resets_minute = window["resets_at"].as_i64()?.checked_add(30)? / 60;
    Some(Allowance {
        period: if hours % 24 == 0 { format!("{}d", hours / 24) } else { format!("{hours}h") },
        used_percent: window["used_percent"].as_f64()?,
        resets_at: Time::from_millis(resets_minute.checked_mul(60_000)?)?,
    })
}
