//! Tables: for a terminal, fitted to its width, and as CSV.

use anyhow::Result;
use console::{Alignment, measure_text_width, pad_str, style};

const GAP: &str = "  ";
const LEAST: usize = 8;

#[derive(Clone)]
pub struct Column {
    heading: String,
    alignment: Alignment,
    flexible: bool,
    optional: bool,
}

impl Column {
    pub fn left(heading: &str) -> Self {
        Self { heading: heading.to_owned(), alignment: Alignment::Left, flexible: false, optional: false }
    }

    pub fn right(heading: &str) -> Self {
        Self { alignment: Alignment::Right, ..Self::left(heading) }
    }

    /// Its cells may be cut.
    pub fn flexible(self) -> Self {
        Self { flexible: true, ..self }
    }

    /// It is left out when the table is too wide, the rightmost first.
    pub fn optional(self) -> Self {
        Self { optional: true, ..self }
    }
}

/// A column in which every cell is empty is left out.
pub struct Table {
    columns: Vec<Column>,
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(columns: impl IntoIterator<Item = Column>) -> Self {
        Self { columns: columns.into_iter().collect(), rows: Vec::new() }
    }

    /// Cells may have colour. Pass recorded text through [`super::cell`] first.
    pub fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        self.rows.push(cells.into_iter().chain(std::iter::repeat(String::new())).take(self.columns.len()).collect());
    }

    pub fn render(&self) -> String {
        let layout = self.layout();
        let headings = self.columns.iter().map(|column| style(&column.heading).dim().to_string()).collect();
        let mut text = String::new();
        for row in std::iter::once(&headings).chain(&self.rows) {
            let pad = |&(index, width): &(usize, usize)| {
                pad_str(&super::fit(&row[index], width), width, self.columns[index].alignment, None).into_owned()
            };
            text.extend([layout.iter().map(pad).collect::<Vec<_>>().join(GAP).trim_end(), "\n"]);
        }
        text
    }

    /// The columns to show, each with its width.
    fn layout(&self) -> Vec<(usize, usize)> {
        let natural = |(index, column): (usize, &Column)| {
            let widest = self.rows.iter().map(|row| measure_text_width(&row[index])).max().unwrap_or(0);
            (widest > 0).then(|| (index, widest.max(measure_text_width(&column.heading))))
        };
        let mut layout: Vec<_> = self.columns.iter().enumerate().filter_map(natural).collect();
        let fits = |layout: &[(usize, usize)], cap: usize| {
            let capped =
                layout.iter().map(|&(index, width)| if self.columns[index].flexible { width.min(cap) } else { width });
            capped.map(|width| width + GAP.len()).sum::<usize>() <= super::width() + GAP.len()
        };
        // Optional columns go before a flexible one gets narrower than this.
        let readable = (super::width() / 3).clamp(24, 48) - 2;
        while !fits(&layout, readable)
            && let Some(last) = layout.iter().rposition(|&(index, _)| self.columns[index].optional)
        {
            layout.remove(last);
        }
        let widest = layout.iter().map(|&(_, width)| width).max().unwrap_or(0).min(super::width());
        let cap = (LEAST..=widest).rev().find(|&cap| fits(&layout, cap)).unwrap_or(LEAST);
        for (_, width) in layout.iter_mut().filter(|(index, _)| self.columns[*index].flexible) {
            *width = cap.min(*width);
        }
        layout
    }
}

/// Rows as CSV. Text that a spreadsheet would run as a formula gets an apostrophe in front.
pub fn csv(rows: impl IntoIterator<Item = Vec<String>>) -> Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    for row in rows {
        writer.write_record(row.iter().map(|cell| {
            let cell = crate::output::safe(cell);
            let is_formula = cell.trim_start().starts_with(['=', '+', '-', '@']) && cell.parse::<f64>().is_err();
            if is_formula { format!("'{cell}") } else { cell.into_owned() }
        }))?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}
