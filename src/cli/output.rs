//! Prints lists: a table on a terminal, one value a line in a pipe, or JSON Lines.

use std::io::{self, IsTerminal, Write};

use clap::Args;
use serde_json::Value;

use super::{CommandResult, Terminal};
use crate::model::text::clean;

#[derive(Args, Clone, Copy, Default)]
pub(super) struct Format {
    /// Print JSON Lines
    #[arg(long)]
    pub(super) json: bool,
}

/// How a list is shown.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    /// Each heading, with the JSON pointers whose first value fills the cell.
    pub(super) columns: &'static [(&'static str, &'static [&'static str])],
    /// The pointers to what a pipe gets of each item.
    pub(super) piped: &'static [&'static str],
    /// For a terminal, if there is no item.
    pub(super) empty: &'static str,
}

pub(super) struct Printer {
    format: Format,
    layout: Layout,
    /// `None` unless a table is to be printed.
    rows: Option<Vec<Vec<String>>>,
}

impl Format {
    /// Prints all that a tool lists.
    pub(super) async fn list(
        self,
        terminal: &Terminal,
        tool: &str,
        arguments: Value,
        layout: Layout,
    ) -> CommandResult {
        let mut printer = Printer::new(self, layout);
        terminal
            .each(tool, arguments, |item| printer.add(item))
            .await?;
        printer.finish()
    }

    pub(super) fn print(
        self,
        items: impl IntoIterator<Item = Value>,
        layout: Layout,
    ) -> CommandResult {
        let mut printer = Printer::new(self, layout);
        items.into_iter().try_for_each(|item| printer.add(&item))?;
        printer.finish()
    }
}

impl Printer {
    fn new(format: Format, layout: Layout) -> Self {
        Self {
            format,
            layout,
            rows: (!format.json && io::stdout().is_terminal()).then(Vec::new),
        }
    }

    /// A table, wherever it goes.
    pub(super) fn table(layout: Layout) -> Self {
        Self {
            format: Format::default(),
            layout,
            rows: Some(Vec::new()),
        }
    }

    pub(super) fn add(&mut self, item: &Value) -> CommandResult {
        let at = |pointer: &&str| {
            item.pointer(pointer)
                .filter(|value| !value.is_null())
                .map(text)
        };
        match &mut self.rows {
            Some(rows) => {
                let cell = |pointers: &[&str]| {
                    clean(&pointers.iter().find_map(at).unwrap_or_default(), MAX_CELL)
                };
                rows.push(
                    self.layout
                        .columns
                        .iter()
                        .map(|(_, pointers)| cell(pointers))
                        .collect(),
                );
                Ok(())
            }
            None if self.format.json => say(item),
            None => say(self
                .layout
                .piped
                .iter()
                .filter_map(at)
                .map(|value| clean(&value, usize::MAX))
                .collect::<Vec<_>>()
                .join("\t")),
        }
    }

    pub(super) fn finish(self) -> CommandResult {
        let Some(mut rows) = self.rows else {
            return Ok(());
        };
        if rows.is_empty() {
            return say(self.layout.empty);
        }
        rows.insert(
            0,
            self.layout
                .columns
                .iter()
                .map(|(heading, _)| heading.to_uppercase())
                .collect(),
        );
        let width = |column: usize| {
            rows.iter()
                .map(|row| row[column].chars().count())
                .max()
                .unwrap_or(0)
        };
        let widths: Vec<usize> = (0..self.layout.columns.len()).map(width).collect();
        for row in &rows {
            let cells: Vec<String> = row
                .iter()
                .zip(&widths)
                .map(|(cell, width)| format!("{cell:width$}"))
                .collect();
            say(cells.join("  ").trim_end())?;
        }
        Ok(())
    }
}

/// One line on standard output.
pub(super) fn say(line: impl std::fmt::Display) -> CommandResult {
    Ok(writeln!(io::stdout(), "{line}")?)
}

pub(super) fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(text).collect::<Vec<_>>().join(", "),
        Value::Object(fields) => fields.keys().cloned().collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}

const MAX_CELL: usize = 72;
