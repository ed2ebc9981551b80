//! Asking about `FILE[:LINE[-LINE]]` or a commit.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use kcap_api::{
    provenance::{FileQuestion, Lines, Why, WhyQuestion},
    text::one_line,
};
use kcap_server::provenance::Checkout;

use crate::client::Client;

pub enum Asked {
    File(FileQuestion),
    /// Its hash.
    Commit(String),
}

/// A file of that name comes before a commit. `explain` origins are told in full.
pub async fn why(client: &Client, folder: &Path, target: &str, explain: usize) -> Result<(Asked, Why)> {
    let shown = one_line(target, 200);
    let (name, lines) = if folder.join(target).is_file() { (target, None) } else { split_lines(target)? };
    if let Ok(file) = folder.join(name).canonicalize() {
        ensure!(file.is_file(), "{shown} is a folder; name a file in it, or a commit");
        let checkout = super::checkout_or_folder(file.parent().unwrap_or(folder))?;
        let path = file.strip_prefix(&checkout.root)?.to_str().context("that file's name is not UTF-8")?;
        let file = checkout.file(path, lines).await?;
        let question = WhyQuestion { files: vec![file.clone()], explain, ..WhyQuestion::default() };
        return Ok((Asked::File(file), super::ask(client, &checkout, question).await?));
    }
    let checkout =
        Checkout::around(folder).with_context(|| format!("there is no file {shown}, and this is not a repository"))?;
    let Some(sha) = checkout.resolve(target).await? else { bail!("{shown} is neither a file nor a commit here") };
    let (files, skipped) = checkout.change(None, &sha).await?;
    let question = WhyQuestion { files, commit: Some(sha.clone()), explain, ..WhyQuestion::default() };
    Ok((Asked::Commit(sha), Why { skipped, ..super::ask(client, &checkout, question).await? }))
}

/// Takes `:12`, `:12-20` and, as compilers print it, `:12:5`.
fn split_lines(target: &str) -> Result<(&str, Option<Lines>)> {
    let is_numbers = |text: &&str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-');
    let split = |text| str::rsplit_once(text, ':').filter(|(_, numbers)| is_numbers(numbers));
    let Some((name, numbers)) = split(target.trim_end_matches(':')) else { return Ok((target, None)) };
    let (name, numbers) = split(name).unwrap_or((name, numbers));
    let (first, last) = numbers.split_once('-').unwrap_or((numbers, numbers));
    match (first.parse(), last.parse()) {
        (Ok(first @ 1..), Ok(last)) if first <= last => Ok((name, Some(Lines { first, last }))),
        _ => bail!("{numbers} is not a range of lines; they count from 1, as in src/main.rs:12 or src/main.rs:12-20"),
    }
}
