//! What a build expects of the database.

use serde::{Deserialize, Serialize};
use sqlx::migrate::Migrator;

pub(crate) static MIGRATOR: Migrator = sqlx::migrate!("../migrations");

/// A database, a backup or a build can be followed only by a build whose schema [continues](Self::continues) its own.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Schema {
    /// Each migration's number and checksum.
    pub migrations: Vec<(i64, String)>,
    /// The version of the decoders and the projection.
    pub projection: i32,
}

impl Schema {
    pub fn of_this_build() -> Self {
        let migrations = MIGRATOR.iter().map(|migration| (migration.version, hex::encode(&migration.checksum)));
        Self { migrations: migrations.collect(), projection: crate::projection::VERSION }
    }

    pub fn continues(&self, earlier: &Self) -> bool {
        self.projection >= earlier.projection && self.knows(&earlier.migrations)
    }

    pub(super) fn knows(&self, migrations: &[(i64, String)]) -> bool {
        migrations.iter().all(|migration| self.migrations.contains(migration))
    }
}
