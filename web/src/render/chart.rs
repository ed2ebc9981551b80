//! Charts as inline SVG. Horizontal geometry is in percent, so a chart fits any width and its text keeps its size.

use std::fmt::Write;

use super::{Markup, escaped};

const MOST_LABELS: usize = 7;

#[derive(Debug, Clone, Default)]
pub struct Column {
    /// Under the axis, where there is room.
    pub label: String,
    /// Shown on hover and read out. It may have several lines.
    pub tip: String,
    pub link: Option<String>,
    /// Stacked from the axis up, coloured `s0` to `s7` by position.
    pub values: Vec<f64>,
}

/// The least of 1, 2, 3, 4, 5, 6, 8 and 10 times a power of ten that reaches `value`. Each has a round half.
fn round_top(value: f64) -> f64 {
    if value <= 0.0 {
        return 1.0;
    }
    let power = 10f64.powf(value.log10().floor());
    [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 8.0]
        .into_iter()
        .map(|step| step * power)
        .find(|top| *top >= value)
        .unwrap_or(10.0 * power)
}

/// Stacked columns, `height` pixels high, with `scale` writing the values on the axis.
pub fn columns(name: &str, columns: &[Column], height: u32, scale: fn(f64) -> String) -> Markup {
    let top = round_top(columns.iter().map(|column| column.values.iter().sum()).fold(0.0, f64::max));
    let (floor, pitch) = (f64::from(height) - 20.0, 100.0 / columns.len().max(1) as f64);
    let mut svg = format!(r#"<div class="chart"><svg role="group" aria-label="{}" height="{height}">"#, escaped(name));
    for part in [0.0, 0.5, 1.0] {
        let (y, value) = ((floor * (1.0 - part)).round() + 0.5, escaped(scale(top * part)));
        let _ = write!(svg, r#"<line x2="100%" y1="{y}" y2="{y}"/><text class="y" x="-8" y="{y}">{value}</text>"#);
    }
    let (every, width) = (columns.len().div_ceil(MOST_LABELS), (pitch * 0.72).min(6.0));
    for (position, column) in columns.iter().enumerate() {
        let (left, tip) = (position as f64 * pitch, escaped(&column.tip));
        let _ = match &column.link {
            Some(link) => write!(svg, r#"<a href="{}" aria-label="{tip}" data-tip>"#, escaped(link)),
            None => write!(svg, r#"<g role="img" aria-label="{tip}" data-tip>"#),
        };
        let _ = write!(svg, r#"<rect class="band" x="{left:.2}%" width="{pitch:.2}%" height="{floor}"/>"#);
        let (x, mut y) = (left + (pitch - width) / 2.0, floor);
        for (series, value) in column.values.iter().enumerate().filter(|(_, value)| **value > 0.0) {
            let rise = (value / top * floor).max(0.6);
            y -= rise;
            let _ = write!(
                svg,
                r#"<rect class="s{series}" x="{x:.2}%" y="{y:.1}" width="{width:.2}%" height="{rise:.1}"/>"#
            );
        }
        svg.push_str(if column.link.is_some() { "</a>" } else { "</g>" });
        if position % every == every / 2 {
            let _ = write!(
                svg,
                r#"<text class="x" x="{:.2}%" y="{}">{}</text>"#,
                left + pitch / 2.0,
                height - 4,
                escaped(&column.label)
            );
        }
    }
    Markup(svg + "</svg></div>")
}

/// A thin bar filled to `part` of 1, in the colour of a class: `s0` to `s7`, `good`, `warn` or `bad`.
pub fn meter(part: f64, colour: &str) -> Markup {
    split(&[(part, colour)])
}

/// A thin bar of several parts of 1, side by side.
pub fn split(parts: &[(f64, &str)]) -> Markup {
    let (mut svg, mut left) = (String::from(r#"<svg class="meter" aria-hidden="true">"#), 0.0);
    for (part, colour) in parts.iter().filter(|(part, _)| *part > 0.0) {
        let width = part.min(1.0) * 100.0;
        let _ = write!(svg, r#"<rect class="{}" x="{left:.1}%" width="{width:.1}%" height="100%"/>"#, escaped(colour));
        left += width;
    }
    Markup(svg + "</svg>")
}

/// Small columns without axes, for a table's cell.
pub fn sparkline(values: &[f64]) -> Markup {
    let top = values.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    let mut path = String::new();
    for (position, value) in values.iter().enumerate() {
        let _ = write!(path, "M{} 20v-{:.0}", position * 4 + 2, (value / top * 20.0).max(1.0));
    }
    Markup(format!(
        r#"<svg class="sparkline" aria-hidden="true" width="{}" height="20"><path d="{path}"/></svg>"#,
        values.len() * 4
    ))
}

/// An axis's dollars: `$0`, `$0.25`, `$40`.
pub fn dollars(value: f64) -> String {
    let digits = format!("{value:.3}");
    let digits = digits.strip_suffix(".000").or(digits.strip_suffix('0')).unwrap_or(&digits);
    format!("${digits}")
}

/// An axis's counts: `50`, `200k`, `1.5M`.
pub fn count(value: f64) -> String {
    if value.fract() != 0.0 { value.to_string() } else { kcap_api::text::compact(value as i64).replace(".0", "") }
}
