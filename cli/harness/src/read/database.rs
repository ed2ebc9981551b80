//! Opening an agent's SQLite database without disturbing it.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Result;
use rusqlite::{Connection, OpenFlags};

/// The file beside a database that is named with this ending, such as `-wal`.
pub fn companion(database: &Path, ending: &str) -> PathBuf {
    let mut name = database.as_os_str().to_owned();
    name.push(ending);
    name.into()
}

pub fn open(path: &Path) -> Result<Connection> {
    // With no log beside it nobody is using the database, and an ordinary reader would leave one behind.
    let in_use = ["-wal", "-journal"].iter().any(|ending| companion(path, ending).exists());
    let escaped: String = path.as_os_str().as_encoded_bytes().iter().map(|byte| format!("%{byte:02x}")).collect();
    let address = format!("file:{escaped}?{}", if in_use { "mode=ro" } else { "immutable=1" });
    let database = Connection::open_with_flags(address, OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI)?;
    database.busy_timeout(Duration::from_secs(2))?;
    Ok(database)
}
