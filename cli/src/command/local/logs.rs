//! `kcap local logs`.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Seek, SeekFrom, Write},
    process::ExitCode,
    thread,
    time::Duration,
};

use anyhow::{Context, Result};
use serde_json::json;

use crate::{installation::log, output, paths::Paths};

#[derive(clap::Args)]
pub struct Args {
    /// How many lines to print
    #[arg(short = 'n', long, value_name = "N", default_value_t = 100)]
    lines: usize,
    /// Keep printing lines as they are written
    #[arg(short, long)]
    follow: bool,
    /// Print each line as a JSON object
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let path = log::file(paths);
        let file = File::open(&path).with_context(|| format!("there is no log at {} yet", path.display()))?;
        let mut file = BufReader::new(file);
        file.seek(SeekFrom::End(0))?;
        log::tail(paths, self.lines).iter().try_for_each(|line| self.print(line))?;
        if !self.follow {
            return Ok(ExitCode::SUCCESS);
        }
        let mut line = Vec::new();
        loop {
            file.read_until(b'\n', &mut line)?;
            if line.pop_if(|last| *last == b'\n').is_some() {
                self.print(&String::from_utf8_lossy(&line))?;
                line.clear();
            } else if file.get_ref().metadata()?.len() < file.stream_position()? {
                // Rotation empties the file in place.
                file.rewind()?;
            } else {
                thread::sleep(Duration::from_millis(200));
            }
        }
    }

    fn print(&self, line: &str) -> Result<()> {
        if self.json {
            output::json(&json!({ "line": line }))
        } else {
            Ok(writeln!(io::stdout(), "{}", output::safe(line))?)
        }
    }
}
