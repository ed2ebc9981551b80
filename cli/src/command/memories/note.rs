//! Reading a Markdown note, with or without front matter, as a memory.

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
use kcap_api::{memories::MemoryKind, text::one_line};
use serde_json::{Map, Value};

pub struct Note {
    pub slug: String,
    pub description: String,
    pub kind: MemoryKind,
    pub content: String,
}

const LARGEST_FILE: u64 = 1 << 20;

impl Note {
    pub fn read(file: &Path) -> Result<Self> {
        ensure!(fs::metadata(file)?.len() <= LARGEST_FILE, "it is too large for a memory");
        let text =
            fs::read_to_string(file).context("cannot read it as UTF-8 text")?.replace("\r\n", "\n").replace('\r', "\n");
        let lines: Vec<&str> = text.trim_start_matches('\u{feff}').trim_start().lines().collect();
        let is_fence = |line: &&str| line.trim_end() == "---";
        let end = lines.first().filter(|first| is_fence(first)).and_then(|_| lines[1..].iter().position(is_fence));
        let (head, body) = end.map_or((&[][..], &lines[..]), |end| (&lines[1..=end], &lines[end + 2..]));
        let (fields, content) = (fields(head)?, body.join("\n").trim().to_owned());
        let field =
            |name: &str| fields.get(name).and_then(Value::as_str).map(str::trim).filter(|text| !text.is_empty());

        let stem = file.file_stem().unwrap_or_default().to_string_lossy();
        let name = field("name").unwrap_or(&stem).to_lowercase();
        let words = name.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty());
        let slug: String = words.collect::<Vec<_>>().join("-").trim_start_matches('_').chars().take(80).collect();
        let first_line = content.lines().next().map(|line| line.trim_start_matches('#'));
        let description = one_line(field("description").or(first_line).context("it is empty")?, 500);
        let kind = match field("type").or_else(|| fields.get("metadata")?["type"].as_str()) {
            Some(kind) if kind.eq_ignore_ascii_case("user") => MemoryKind::Preference,
            kind => kind.and_then(|kind| kind.parse().ok()).unwrap_or(MemoryKind::Reference),
        };
        let content = if content.is_empty() { description.clone() } else { content };
        Ok(Self { slug, description, kind, content })
    }
}

/// Models write these notes, and leave a `: ` or a ` #` in a value unquoted, so a plain value is the rest of its line.
fn fields(head: &[&str]) -> Result<Map<String, Value>> {
    if head.iter().all(|line| line.trim().is_empty()) {
        return Ok(Map::new());
    }
    let quoted = head.iter().map(|line| match line.split_once(": ") {
        Some((key, value))
            if key.trim().chars().all(char::is_alphanumeric)
                && (!key.starts_with(' ') || key.trim() == "type")
                && value.trim().starts_with(|first| !"\"'>|".contains(first)) =>
        {
            format!("{key}: {}", Value::from(value.trim()))
        }
        _ => (*line).to_owned(),
    });
    let read = |lines: Vec<String>| serde_saphyr::from_str::<Map<String, Value>>(&lines.join("\n")).ok();
    let fields = read(quoted.collect()).or_else(|| read(head.iter().map(|&line| line.into()).collect()));
    let fields = fields.context("what is between its --- lines is not a list of `key: value`; correct or remove it")?;
    Ok(fields.into_iter().map(|(key, value)| (key.to_lowercase(), value)).collect())
}
