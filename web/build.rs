//! Embeds everything under `assets/`, with all stylesheets joined into one, and names the set by its content.

use std::{env, error::Error, fmt::Write, fs, path::PathBuf};

use walkdir::WalkDir;
use xxhash_rust::xxh3::Xxh3;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=assets");
    let root = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?).join("assets");
    let (mut hash, mut table, mut sheets) = (Xxh3::new(), String::new(), Vec::new());
    for entry in WalkDir::new(&root).sort_by_file_name() {
        let path = entry?.into_path();
        let name = path.strip_prefix(&root)?.to_string_lossy();
        let Some((_, kind @ ("css" | "js" | "svg"))) = name.rsplit_once('.') else { continue };
        let text = fs::read_to_string(&path)?;
        hash.update(name.as_bytes());
        hash.update(text.as_bytes());
        if kind == "css" {
            sheets.push((name.starts_with("features/"), text));
        } else {
            write!(table, "({name:?}, {text:?}),")?;
        }
    }
    // A feature's rules come last, so that they win over the components that they adjust.
    sheets.sort_by_key(|(is_feature, _)| *is_feature);
    let sheet: String = sheets.into_iter().map(|(_, text)| text).collect();
    let source = format!(
        "pub const FOLDER: &str = \"/assets/{:08x}\";\npub const STYLESHEET: &str = {sheet:?};\nconst FILES: &[(&str, &str)] = &[{table}];",
        hash.digest() as u32
    );
    Ok(fs::write(PathBuf::from(env::var("OUT_DIR")?).join("assets.rs"), source)?)
}
