//! Answering which turns wrote some lines.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashMap},
};

use kcap_api::provenance::{Confidence, Lines, Origin, Why, WhyQuestion, Written};
use tokio::task::block_in_place;

use super::{
    claims::{self, Claim},
    evidence::{self, Surroundings},
    lines::File,
    links, origin, probe,
    writes::{self, Write},
};
use crate::{ApiError, App, Result};

pub const MOST_FILES: usize = 300;
const MOST_RANGES: usize = 50_000;
const MOST_NAMES: usize = 200;

type Claims = Vec<Vec<Option<Claim>>>;

pub async fn why(app: &App, mut question: WhyQuestion) -> Result<Why> {
    let is_excessive = question.files.iter().any(|file| {
        file.asked.len() + file.history.len() > MOST_RANGES
            || file.former_paths.len() + file.moved_from.len() > MOST_NAMES
    });
    if question.files.len() > MOST_FILES || is_excessive || question.files.iter().any(|file| file.path.is_empty()) {
        return Err(ApiError::bad_request(format!(
            "ask about at most {MOST_FILES} files, each with a path, {MOST_RANGES} ranges of lines and {MOST_NAMES} other names"
        )));
    }
    // The archive holds a line with a secret only as it was redacted.
    for file in &mut question.files {
        file.text = file.text.lines().map(|line| app.redactor().text(line).replace('\n', " ") + "\n").collect();
    }
    let files: Vec<File> = question.files.iter().map(File::new).collect();
    let mut writes = writes::of_files(app, &question, &files).await?;
    let mut claims = attribute(app, &question, &files, &writes).await?;

    let probes = probe::choose(&question, &files, &claims);
    let mut found = probe::run(app, &question, &probes, &writes).await?;
    let leads = probe::leads(&question, &probes, writes.iter().chain(&found));
    found.retain(|Write { call, edit, .. }| {
        let is_ours = |file| call.is_about(&edit.path, &question, file) || file.moved_from.contains(&edit.path);
        question.files.iter().any(is_ours)
    });
    if !found.is_empty() {
        writes.extend(found);
        writes.sort_by_key(|write| (write.call.at, write.call.thread, write.call.seq));
        claims = attribute(app, &question, &files, &writes).await?;
    }

    let origins = origins(app, &question, &files, &claims, &writes).await?;
    let committed_by = match &question.commit {
        Some(sha) => links::commit(app, question.repo.as_deref(), sha).await?,
        None => None,
    };
    Ok(Why {
        lines_asked: files.iter().flat_map(|file| &file.asked).filter(|asked| **asked).count(),
        lines_explained: origins.iter().map(|origin| origin.line_count).sum(),
        origins,
        committed_by,
        leads,
        skipped: Vec::new(),
    })
}

/// The index of the write of each line that is asked about.
fn winners<'a>(file: &'a File, claims: &'a [Option<Claim>]) -> impl Iterator<Item = (usize, usize, Claim)> + 'a {
    let asked = claims.iter().enumerate().filter(|(place, _)| file.asked[*place]);
    asked.filter_map(|(place, claim)| Some((place, claim.as_ref()?.write?, (*claim)?)))
}

/// Reading what surrounds a write is the costly part, so it is done only for those that would otherwise win a line.
async fn attribute(app: &App, question: &WhyQuestion, files: &[File<'_>], writes: &[Write]) -> Result<Claims> {
    let (mut surroundings, mut checked) = (Surroundings::default(), BTreeSet::new());
    let drafts: Vec<_> =
        block_in_place(|| question.files.iter().map(|file| evidence::drafts(question, file, writes)).collect());
    loop {
        let claims: Claims = block_in_place(|| {
            let balances = surroundings.balances(writes);
            let settle = |(drafts, file): (&Vec<_>, _)| {
                claims::settle(file, &evidence::gather(drafts, writes, &surroundings, &balances))
            };
            drafts.iter().zip(files).map(settle).collect()
        });
        let known = checked.len();
        checked.extend(
            files.iter().zip(&claims).flat_map(|(file, claims)| winners(file, claims)).map(|(_, write, _)| write),
        );
        if checked.len() == known {
            return Ok(claims);
        }
        surroundings = surroundings.load(app, writes, &checked.iter().copied().collect::<Vec<_>>()).await?;
        if surroundings.is_empty() {
            return Ok(claims);
        }
    }
}

async fn origins(
    app: &App,
    question: &WhyQuestion,
    files: &[File<'_>],
    claims: &Claims,
    writes: &[Write],
) -> Result<Vec<Origin>> {
    let mut shares = HashMap::<usize, Vec<_>>::new();
    for (index, (file, claims)) in files.iter().zip(claims).enumerate() {
        winners(file, claims)
            .for_each(|(place, write, claim)| shares.entry(write).or_default().push((index, place, claim)));
    }
    let mut shares: Vec<_> = shares.into_iter().collect();
    shares.sort_by_key(|(write, lines)| (Reverse(lines.len()), *write));
    let edits: Vec<_> = shares.iter().map(|(write, _)| (writes[*write].call.thread, writes[*write].call.seq)).collect();
    let outlined = origin::outline(app, &edits).await?;

    // A turn is one origin, and is shown at the edit that wrote the most.
    let mut turns: Vec<(origin::Outline, Vec<_>)> = Vec::new();
    for (edit, (_, lines)) in edits.iter().zip(shares) {
        let Some(outline) = outlined.get(edit).cloned() else { continue };
        match turns.iter_mut().find(|(known, _)| known.is_same_turn(&outline)) {
            Some((_, held)) => held.extend(lines),
            None => turns.push((outline, lines)),
        }
    }
    for (outline, lines) in &mut turns {
        lines.sort_by_key(|&(file, place, _)| (file, place));
        let origin = &mut outline.origin;
        let commit = |&(file, place, _): &(usize, usize, Claim)| files[file].commits[place].map(|commit| &commit.sha);
        let stretches = lines
            .chunk_by(|a, b| (a.0, a.1 + 1, a.2.confidence) == (b.0, b.1, b.2.confidence) && commit(a) == commit(b));
        origin.lines.extend(stretches.map(|stretch| Written {
            path: question.files[stretch[0].0].path.clone(),
            lines: Lines { first: stretch[0].1 + 1, last: stretch[0].1 + stretch.len() },
            confidence: stretch[0].2.confidence,
            commit: commit(&stretch[0]).cloned(),
        }));
        let (confidence, run) =
            lines.iter().map(|(.., claim)| (claim.confidence, claim.run)).max().unwrap_or((Confidence::Low, 0));
        (origin.confidence, origin.line_count) = (confidence, lines.len());
        origin.evidence = match (confidence, run) {
            (Confidence::Low, _) => "one line matches the recorded edit, but its neighbours do not".into(),
            (_, 1) => "the line matches the recorded edit".into(),
            (_, run) => format!("{run} lines in a row match the recorded edit"),
        };
    }
    let mut outlines: Vec<_> = turns.into_iter().map(|(outline, _)| outline).collect();
    outlines.sort_by_key(|outline| {
        let origin = &outline.origin;
        Reverse((origin.confidence > Confidence::Low, origin.line_count, origin.timestamp))
    });
    origin::explain(app, outlines, question.explain).await
}
