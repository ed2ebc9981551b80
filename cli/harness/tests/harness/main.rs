//! Finding, reading and wiring, on invented files.

mod finding;
mod reading;
mod stores;
mod wiring;

use std::{
    fs,
    path::{Path, PathBuf},
};

use kcap_harness::{Catalog, HashKey, Reader};
use tempfile::TempDir;

/// An agent's folder.
struct Folder {
    agent: &'static str,
    temp: TempDir,
}

impl Folder {
    fn of(agent: &'static str) -> Self {
        Self { agent, temp: TempDir::new().unwrap() }
    }

    fn path(&self) -> &Path {
        self.temp.path()
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let file = self.path().join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, content).unwrap();
        file
    }

    fn catalog(&self) -> Catalog {
        let mut catalog = Catalog::new(kcap_harness::by_id(self.agent).unwrap(), self.path());
        catalog.scan();
        assert!(catalog.unreadable.is_empty(), "{:?}", catalog.unreadable);
        catalog
    }

    fn open(&self, key: &str, cursor: &str, bookmark: Option<kcap_harness::Bookmark>) -> Reader {
        let catalog = self.catalog();
        Reader::open(catalog.harness, catalog.get(key).unwrap(), HashKey(7), cursor, bookmark).unwrap().unwrap()
    }

    /// The records after a cursor, which is moved on.
    fn read(&self, key: &str, cursor: &mut String) -> Vec<String> {
        let mut reader = self.open(key, cursor, None);
        let records = records(&mut reader);
        *cursor = reader.cursor();
        records
    }
}

fn records(reader: &mut Reader) -> Vec<String> {
    let next = || {
        let mut record = Vec::new();
        reader.next_into(&mut record).unwrap().then(|| String::from_utf8(record).unwrap())
    };
    std::iter::from_fn(next).collect()
}
