//! File locks. The system frees one when its holder dies, so unlike a pid file it is never stale.

use std::{
    fs::{File, TryLockError},
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};

/// Takes a lock, which lasts until the file is closed. `None` if it is still held after `patience`.
pub async fn take(path: &Path, patience: Duration) -> Result<Option<File>> {
    let failed = || format!("cannot lock {}", path.display());
    let file = File::options().create(true).truncate(false).read(true).write(true).open(path).with_context(failed)?;
    let start = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(Some(file)),
            Err(TryLockError::WouldBlock) if start.elapsed() >= patience => return Ok(None),
            Err(TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(10)).await,
            Err(TryLockError::Error(error)) => return Err(error).with_context(failed),
        }
    }
}

/// Asking holds the lock for an instant, so [`take`] always needs a little patience.
pub fn is_held(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}
