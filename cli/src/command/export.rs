//! `kcap export`.

use std::{
    fs::File,
    io::{self, IsTerminal, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, ensure};
use kcap_api::{ExportFormat, SessionId, status::Scope};
use reqwest::{Method, Response};
use tempfile::NamedTempFile;

use crate::{
    client::Client,
    current, output,
    paths::Paths,
    show::{self, flags},
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kcap export 3f2a9c1e -o session.md
  kcap export 3f2a9c1e --format json | jq '.events[] | select(.is_error)'
  kcap export 3f2a9c1e --format raw --side-files")]
pub struct Args {
    /// An id, or the start of one [default: the current session, else the latest here]
    session: Option<SessionId>,
    /// `raw` is the agent's own records, as archived [default: by the file's extension, else md]
    #[arg(long, value_parser = flags::named::<ExportFormat>())]
    format: Option<ExportFormat>,
    /// With `raw`, also spilled tool results, titles, hook events and git facts
    #[arg(long)]
    side_files: bool,
    /// Write to this file, which only you can read
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let by_extension = match self.output.as_deref().and_then(Path::extension).and_then(|name| name.to_str()) {
            Some("json") => ExportFormat::Json,
            Some("jsonl") => ExportFormat::Raw,
            _ => ExportFormat::Md,
        };
        let format = self.format.or(self.json.then_some(ExportFormat::Json)).unwrap_or(by_extension);
        ensure!(!self.side_files || format == ExportFormat::Raw, "--side-files needs --format raw");
        let client = Client::new(paths, Scope::Agent)?;
        super::block_on(async {
            let id = current::session_or_latest(&client, self.session).await?;
            let request = client.request(Method::GET, &["api", "sessions", id.as_str(), "export"]);
            let request = request.query(&[("format", format)]).query(&[("side_files", self.side_files)]);
            let response = client.send(request).await?;
            match self.output.filter(|file| file != Path::new("-")) {
                Some(file) => save(response, &file).await.with_context(|| format!("cannot write {}", file.display())),
                None if io::stdout().is_terminal() => display(response).await,
                None => copy(response, |chunk| Ok(io::stdout().write_all(chunk)?)).await,
            }
        })?;
        io::stdout().flush()?;
        Ok(ExitCode::SUCCESS)
    }
}

async fn copy(mut response: Response, mut write: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
    while let Some(chunk) = response.chunk().await.context("the export broke off; see `kcap local logs`")? {
        write(&chunk)?;
    }
    Ok(())
}

/// Prints whole lines, because a chunk may end within a character.
async fn display(response: Response) -> Result<()> {
    let print = |bytes: &[u8]| show::print(&output::safe(&String::from_utf8_lossy(bytes)));
    let mut pending = Vec::new();
    copy(response, |chunk| {
        let (lines, rest) = chunk.split_at(memchr::memrchr(b'\n', chunk).map_or(0, |last| last + 1));
        if !lines.is_empty() {
            pending.extend_from_slice(lines);
            print(&std::mem::take(&mut pending))?;
        }
        pending.extend_from_slice(rest);
        Ok(())
    })
    .await?;
    print(&pending)
}

/// Replaces a file only once the whole export has arrived.
async fn save(response: Response, file: &Path) -> Result<()> {
    if file.exists() && !file.is_file() {
        let mut device = File::options().write(true).open(file)?;
        return copy(response, |chunk| Ok(device.write_all(chunk)?)).await;
    }
    let target = file.canonicalize().or_else(|_| std::path::absolute(file))?;
    let mut draft = NamedTempFile::new_in(target.parent().context("it is not a file's name")?)?;
    copy(response, |chunk| Ok(draft.write_all(chunk)?)).await?;
    draft.persist(target)?;
    show::note(format!("Wrote {}.", file.display()));
    Ok(())
}
