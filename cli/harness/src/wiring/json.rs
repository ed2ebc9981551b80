//! Edits JSON by splicing its text, so that removing what was added gives back the same bytes.
//!
//! jsonc-parser's own editor spreads an object on one line over several when it adds to it, and cannot undo that.

use std::{collections::BTreeMap, ops::Range};

use anyhow::{Context, Result, bail};
use jsonc_parser::{CollectOptions, ParseOptions, ast, common::Ranged, parse_to_ast};
use serde::Serialize;
use serde_json::{Value, json, ser::PrettyFormatter};

/// Comments and trailing commas, which editors allow in settings, and nothing looser.
const SYNTAX: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

/// A document whose top is an object. A path names properties, and elements by their number.
pub struct Json<'a> {
    pub text: String,
    /// The text of each value that was empty or null before something was put in it, by its path.
    pub blanks: &'a mut BTreeMap<String, String>,
}

/// Where a value is in the text.
struct Place {
    range: Range<usize>,
    /// Its properties or elements.
    members: Vec<Range<usize>>,
    /// Its own number in its parent.
    index: usize,
}

pub fn parse(text: &str) -> Result<Value> {
    Ok(tree(text)?.into())
}

fn tree(text: &str) -> Result<ast::Value<'_>> {
    let top = parse_to_ast(text, &CollectOptions::default(), &SYNTAX)?.value;
    top.filter(|top| top.as_object().is_some()).context("it does not hold a JSON object")
}

impl Json<'_> {
    pub fn value(&self) -> Result<Value> {
        parse(&self.text)
    }

    /// Sets a property, and makes the objects above it.
    pub fn set(&mut self, path: &[&str], value: &Value) -> Result<()> {
        let Some((name, parent)) = path.split_last() else { bail!("the top of the file cannot be replaced") };
        match self.find(path)? {
            Some(old) => {
                let text = self.render(value, Some(self.indent_at(old.range.start)))?;
                self.text.replace_range(old.range, &text);
                Ok(())
            }
            None => self.append(parent, Some(name), value),
        }
    }

    /// Adds to the end of an array, and makes it if need be.
    pub fn push(&mut self, path: &[&str], value: &Value) -> Result<()> {
        self.append(path, None, value)
    }

    fn append(&mut self, path: &[&str], name: Option<&str>, value: &Value) -> Result<()> {
        let (empty, opener, kind) =
            if name.is_some() { (json!({}), '{', "an object") } else { (json!([]), '[', "a list") };
        let found = self.find(path)?;
        let old = found.as_ref().map(|place| &self.text[place.range.clone()]);
        let is_missing = matches!(old, None | Some("null"));
        if let Some(old) = old.filter(|_| found.as_ref().is_some_and(|place| place.members.is_empty())) {
            self.blanks.insert(path.join("/"), old.to_owned());
        }
        if is_missing {
            self.set(path, &empty)?;
        }
        let place = self.find(path)?.filter(|place| self.text[place.range.start..].starts_with(opener));
        let place = place.with_context(|| format!("`{}` is not {kind}", path.join(".")))?;
        let label = name.map_or(String::new(), |name| format!("{}: ", json!(name)));
        let (at, addition) = match place.members.last() {
            Some(last) if self.text[place.range.start..last.start].contains('\n') => {
                let indent = self.indent_at(last.start);
                (last.end, format!(",\n{indent}{label}{}", self.render(value, Some(indent))?))
            }
            Some(last) => (last.end, format!(", {label}{}", self.render(value, None)?)),
            None => {
                let outer = self.indent_at(place.range.start);
                let indent = format!("{outer}{}", self.indent_unit());
                (place.range.start + 1, format!("\n{indent}{label}{}\n{outer}", self.render(value, Some(&indent))?))
            }
        };
        self.text.insert_str(at, &addition);
        Ok(())
    }

    /// Removes a value. A parent that this leaves empty goes too, unless it was there, empty, to begin with.
    pub fn remove(&mut self, path: &[&str]) -> Result<()> {
        let Some((_, above)) = path.split_last() else { return Ok(()) };
        let (Some(Place { index, .. }), Some(parent)) = (self.find(path)?, self.find(above)?) else { return Ok(()) };
        let member = parent.members[index].clone();
        let (span, gap) = match (index.checked_sub(1), parent.members.get(index + 1)) {
            (Some(before), _) => (parent.members[before].end..member.end, parent.members[before].end..member.start),
            (None, Some(next)) => (member.start..next.start, member.end..next.start),
            (None, None) => {
                return match self.blanks.remove(&above.join("/")) {
                    None if !above.is_empty() => self.remove(above),
                    blank => {
                        self.text.replace_range(parent.range, blank.as_deref().unwrap_or("{}"));
                        Ok(())
                    }
                };
            }
        };
        let gap = &self.text[gap];
        let comments = if gap.trim() == "," { String::new() } else { gap.replacen(',', "", 1) };
        self.text.replace_range(span, &comments);
        Ok(())
    }

    fn find(&self, path: &[&str]) -> Result<Option<Place>> {
        let top = tree(&self.text)?;
        let found = path.iter().try_fold((0, &top), |(_, node), step| match node {
            // Of two properties with one name, agents read the last.
            ast::Value::Object(object) => {
                let mut properties = object.properties.iter().enumerate();
                properties.rfind(|(_, property)| property.name.as_str() == *step).map(|(at, found)| (at, &found.value))
            }
            ast::Value::Array(array) => array.elements.iter().enumerate().nth(step.parse().ok()?),
            _ => None,
        });
        Ok(found.map(|(index, node)| {
            let members = match node {
                ast::Value::Object(object) => object.properties.iter().map(|one| one.start()..one.end()).collect(),
                ast::Value::Array(array) => array.elements.iter().map(|one| one.start()..one.end()).collect(),
                _ => Vec::new(),
            };
            Place { range: node.start()..node.end(), members, index }
        }))
    }

    /// The white space that opens the line which holds `at`.
    fn indent_at(&self, at: usize) -> &str {
        indentation(self.text[..at].rsplit('\n').next().unwrap_or_default())
    }

    fn indent_unit(&self) -> &str {
        self.text.lines().map(indentation).find(|indent| !indent.is_empty()).unwrap_or("  ")
    }

    /// On one line, or on several that line up with `indent`.
    fn render(&self, value: &Value, indent: Option<&str>) -> Result<String> {
        let Some(indent) = indent else { return Ok(value.to_string()) };
        let mut text = Vec::new();
        let formatter = PrettyFormatter::with_indent(self.indent_unit().as_bytes());
        value.serialize(&mut serde_json::Serializer::with_formatter(&mut text, formatter))?;
        Ok(String::from_utf8(text)?.replace('\n', &format!("\n{indent}")))
    }
}

fn indentation(line: &str) -> &str {
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}
