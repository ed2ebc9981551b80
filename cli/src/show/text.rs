//! Fitting recorded text to the terminal's width.

use console::{AnsiCodeIterator, measure_text_width, truncate_str};
use kcap_api::text::one_line;

use crate::output::safe;

/// Recorded text on one line.
pub fn cell(recorded: &str) -> String {
    safe(&one_line(recorded, usize::MAX)).into_owned()
}

/// Recorded text on one line of at most so many columns.
pub fn line(recorded: &str, columns: usize) -> String {
    fit(&cell(recorded), columns)
}

/// Text that is already safe, and may have colour, cut to so many columns.
pub fn fit(shown: &str, columns: usize) -> String {
    if measure_text_width(shown) <= columns {
        shown.to_owned()
    } else {
        truncate_str(shown, columns.max(1), "…").into()
    }
}

/// Recorded text with its own line breaks, wrapped, and with `indent` before each line.
pub fn block(recorded: &str, indent: &str) -> String {
    let text = safe(recorded.trim_end().trim_start_matches(['\r', '\n']));
    text.lines().map(|line| wrapped(line, indent)).collect()
}

/// One line that is already safe, and may have colour, broken between words where it can be.
pub fn wrapped(shown: &str, indent: &str) -> String {
    if shown.is_empty() {
        return format!("{}\n", indent.trim_end());
    }
    if super::width() == super::UNLIMITED {
        return format!("{indent}{shown}\n");
    }
    let room = super::width().saturating_sub(measure_text_width(indent)).max(2);
    let (mut done, mut open, mut used) = (String::new(), String::new(), 0);
    // Where `open` was last at the end of a space: in bytes, and in columns.
    let mut gap = None;
    for (piece, is_colour) in AnsiCodeIterator::new(&shown.replace('\t', "    ")) {
        if is_colour {
            open.push_str(piece);
            continue;
        }
        for c in piece.chars() {
            let columns = if c.is_ascii() { 1 } else { measure_text_width(c.encode_utf8(&mut [0; 4])) };
            while used + columns > room && c != ' ' {
                let (bytes, taken) = gap.take().unwrap_or((open.len(), used));
                done.extend([indent, open[..bytes].trim_end(), "\n"]);
                open.drain(..bytes);
                used -= taken;
            }
            open.push(c);
            used += columns;
            if c == ' ' {
                gap = Some((open.len(), used));
            }
        }
    }
    done.extend([indent, open.trim_end(), "\n"]);
    done
}

/// Facts on one line, without those that are empty.
pub fn facts(facts: impl IntoIterator<Item = String>) -> String {
    facts.into_iter().filter(|fact| !fact.is_empty()).collect::<Vec<_>>().join(" · ")
}

/// `1,234,567`.
pub fn grouped(number: i64) -> String {
    let mut digits = number.to_string();
    let sign = usize::from(number < 0);
    for place in (sign + 1..digits.len().saturating_sub(2)).rev().step_by(3) {
        digits.insert(place, ',');
    }
    digits
}

/// Like [`wrapped`], with `label` before the first line and the others hanging under it.
pub fn labelled(label: &str, shown: &str) -> String {
    let indent = " ".repeat(measure_text_width(label));
    let lines = wrapped(shown, &indent);
    format!("{label}{}", lines.trim_prefix(&indent))
}
