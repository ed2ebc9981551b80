//! Solves and installs one package from conda-forge, with all that it depends on.

use std::{path::Path, sync::Mutex};

use anyhow::{Context, Result};
use rattler::{
    install::{Installer, Reporter, Transaction},
    package_cache::PackageCache,
};
use rattler_conda_types::{Channel, ChannelConfig, MatchSpec, ParseStrictness, PrefixRecord, RepoDataRecord, Subdir};
use rattler_repodata_gateway::{ChannelRelationsMode, Gateway};
use rattler_solve::{SolverImpl, SolverTask, resolvo};
use rattler_virtual_packages::{VirtualPackageOverrides, VirtualPackages};

use crate::Progress;

/// The installer checks each package against the channel's SHA-256. No package's scripts are run.
pub async fn install(spec: &str, prefix: &Path, cache: &Path, progress: Progress) -> Result<()> {
    let http = crate::http_client()?;
    let packages = PackageCache::new(cache.join("packages"));
    let gateway = Gateway::builder()
        .with_client(http.clone())
        .with_cache_dir(cache.join("repodata"))
        .with_package_cache(packages.clone())
        .finish();
    let records = solve(gateway, spec, cache).await?;
    let total = records.iter().filter_map(|record| record.package_record.size).sum();
    progress(0, total);
    Installer::new()
        .with_download_client(http)
        .with_package_cache(packages)
        .with_execute_link_scripts(false)
        .with_reporter(Downloads { received: Mutex::default(), total, progress })
        .install(prefix, records)
        .await?;
    Ok(())
}

async fn solve(gateway: Gateway, spec: &str, cache: &Path) -> Result<Vec<RepoDataRecord>> {
    let platform = Subdir::current().context("conda-forge has no packages for this kind of machine")?;
    let channel = Channel::from_name("conda-forge", &ChannelConfig::default_with_root_dir(cache.to_owned()));
    let specs = vec![MatchSpec::from_str(spec, ParseStrictness::Strict)?];
    let available = gateway
        .query([channel], [platform, Subdir::NoArch], specs.clone())
        .recursive(true)
        .channel_relations(ChannelRelationsMode::Disabled)
        .await?;
    let machine = VirtualPackages::detect(&VirtualPackageOverrides::default(), None)?;
    let virtual_packages = machine.into_generic_virtual_packages().collect();
    let task = SolverTask { specs, virtual_packages, ..SolverTask::from_iter(&available.repodata) };
    Ok(resolvo::Solver.solve(task)?.records)
}

/// Adds up the downloads that run side by side.
struct Downloads {
    received: Mutex<Vec<u64>>,
    total: u64,
    progress: Progress,
}

impl Reporter for Downloads {
    fn on_download_progress(&self, package: usize, bytes: u64, _: Option<u64>) {
        let Ok(mut received) = self.received.lock() else { return };
        let packages = received.len().max(package + 1);
        received.resize(packages, 0);
        received[package] = bytes;
        (self.progress)(received.iter().sum(), self.total);
    }
    fn on_populate_cache_start(&self, package: usize, _: &RepoDataRecord) -> usize {
        package
    }
    fn on_download_start(&self, package: usize) -> usize {
        package
    }
    fn on_validate_start(&self, package: usize) -> usize {
        package
    }
    fn on_unlink_start(&self, package: usize, _: &PrefixRecord) -> usize {
        package
    }
    fn on_link_start(&self, package: usize, _: &RepoDataRecord) -> usize {
        package
    }
    fn on_post_link_start(&self, _: &str, _: &str) -> usize {
        0
    }
    fn on_pre_unlink_start(&self, _: &str, _: &str) -> usize {
        0
    }
    fn on_transaction_start(&self, _: &Transaction<PrefixRecord, RepoDataRecord>) {}
    fn on_transaction_operation_start(&self, _: usize) {}
    fn on_validate_complete(&self, _: usize) {}
    fn on_download_completed(&self, _: usize) {}
    fn on_populate_cache_complete(&self, _: usize) {}
    fn on_unlink_complete(&self, _: usize) {}
    fn on_link_complete(&self, _: usize) {}
    fn on_transaction_operation_complete(&self, _: usize) {}
    fn on_transaction_complete(&self) {}
    fn on_post_link_complete(&self, _: usize, _: bool) {}
    fn on_pre_unlink_complete(&self, _: usize, _: bool) {}
}
