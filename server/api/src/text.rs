//! Shortening recorded text and numbers for display.

/// `text` on one line, without control characters, cut with `…` to at most `most` characters.
pub fn one_line(text: &str, most: usize) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    let mut characters = words.flat_map(|word| std::iter::once(' ').chain(word.chars())).skip(1);
    let mut line: String = characters.by_ref().take(most).collect();
    if characters.next().is_some() {
        line.pop();
        line.truncate(line.trim_end().len());
        line.push('…');
    }
    line
}

/// `950`, `12.3k`, `4.5M`.
pub fn compact(number: i64) -> String {
    match number {
        ..1_000 => number.to_string(),
        1_000..999_950 => format!("{:.1}k", number as f64 / 1e3),
        999_950..999_950_000 => format!("{:.1}M", number as f64 / 1e6),
        _ => format!("{:.1}B", number as f64 / 1e9),
    }
}

/// `120 ms`, `4.5 s`, `3m 20s`, `2h 05m`, `3d 4h`.
pub fn duration(millis: i64) -> String {
    let seconds = millis / 1000;
    match seconds {
        ..1 => format!("{millis} ms"),
        1..60 => format!("{:.1} s", millis as f64 / 1000.0),
        60..3600 => format!("{}m {:02}s", seconds / 60, seconds % 60),
        3600..86_400 => format!("{}h {:02}m", seconds / 3600, seconds % 3600 / 60),
        _ => format!("{}d {}h", seconds / 86_400, seconds % 86_400 / 3600),
    }
}

/// `1 session`, `2 sessions`.
pub fn counted(count: impl TryInto<i64>, noun: &str) -> String {
    let count = count.try_into().unwrap_or(i64::MAX);
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// `text`, or if it is long, about `bytes` from its start and from its end.
pub fn both_ends(text: &str, bytes: usize) -> std::borrow::Cow<'_, str> {
    if text.len() <= 2 * bytes + 40 {
        return text.into();
    }
    let (head, tail) = (text.floor_char_boundary(bytes), text.ceil_char_boundary(text.len() - bytes));
    format!("{}\n[… {} bytes left out …]\n{}", &text[..head], tail - head, &text[tail..]).into()
}

/// `text` as a Markdown block quote.
pub fn quoted(text: &str) -> String {
    text.trim_end().lines().flat_map(|line| line.split('\r')).flat_map(|line| ["> ", line, "\n"]).collect()
}

/// More backticks than `text` has in a row, and at least `fewest`.
fn backticks(text: &str, fewest: usize) -> String {
    let (mut longest, mut rest) = (0, text);
    while let Some(start) = rest.find('`') {
        let after = rest[start..].trim_start_matches('`');
        (longest, rest) = (longest.max(rest.len() - start - after.len()), after);
    }
    "`".repeat(fewest.max(longest + 1))
}

/// `text` as a Markdown code block that nothing in it can close.
pub fn fenced(text: &str, language: &str) -> String {
    let fence = backticks(text, 3);
    format!("{fence}{language}\n{}\n{fence}\n", text.trim_end())
}

/// `text` as Markdown inline code.
pub fn code_span(text: &str) -> String {
    let (ticks, pad) = (backticks(text, 1), if text.contains('`') { " " } else { "" });
    format!("{ticks}{pad}{}{pad}{ticks}", one_line(text, usize::MAX))
}
