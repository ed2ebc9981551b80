//! Edits to TOML that leave no trace when they are undone.

use anyhow::{Context, Result, bail};
use toml_edit::{ArrayOfTables, DocumentMut, Item, Table, TableLike, Value, value};

/// A table that is made if it is missing, and then leaves no trace in the file while it is empty.
pub fn table<'a>(parent: &'a mut dyn TableLike, name: &str) -> Result<&'a mut dyn TableLike> {
    if !parent.contains_key(name) {
        let mut table = Table::new();
        table.set_implicit(true);
        parent.insert(name, Item::Table(table));
    }
    parent.get_mut(name).and_then(Item::as_table_like_mut).with_context(|| format!("`{name}` is not a table"))
}

/// A string's value, or nothing.
pub fn text<'a>(table: &'a dyn TableLike, name: &str) -> &'a str {
    table.get(name).and_then(Item::as_str).unwrap_or_default()
}

/// Sets a string, unless it is so already: the agent may have written it with other quotes.
pub fn set_text(table: &mut dyn TableLike, name: &str, wanted: &str) {
    if text(table, name) != wanted {
        table.insert(name, value(wanted));
    }
}

/// A list of tables, whether it is written as `[[name]]` or inline.
pub struct Tables<'a>(&'a mut Item);

impl<'a> Tables<'a> {
    pub fn of(document: &'a mut DocumentMut, name: &str) -> Result<Self> {
        let list = document.entry(name).or_insert(Item::ArrayOfTables(ArrayOfTables::new()));
        if !(list.is_array_of_tables() || list.is_array()) {
            bail!("`{name}` is not a list");
        }
        Ok(Self(list))
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&dyn TableLike) -> bool) {
        match self.0 {
            Item::ArrayOfTables(tables) => tables.retain(|table| keep(table)),
            Item::Value(Value::Array(values)) => values.retain(|one| one.as_inline_table().is_none_or(|one| keep(one))),
            _ => {}
        }
    }

    pub fn push(&mut self, table: Table) {
        match self.0 {
            Item::ArrayOfTables(tables) => tables.push(table),
            Item::Value(Value::Array(values)) => values.push(table.into_inline_table()),
            _ => {}
        }
    }
}
