//! Prints lists: a table on a terminal, one value a line in a pipe, or JSON Lines.

use std::io::{self, IsTerminal, Write};

use clap::Args;
use serde_json::Value;

use super::{CommandResult, Terminal};
use crate::model::text::clean;

#[derive(Args, Clone, Copy, Default)]
pub(super) struct OutputFormat {
    /// Print JSON Lines
    #[arg(long)]
    pub(super) json: bool,
}

/// How a list is shown.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    /// Each column's heading and JSON pointers. The first pointer that has a value fills the cell.
    pub(super) columns: &'static [(&'static str, &'static [&'static str])],
    /// The JSON pointers to the values that are printed when the output is a pipe.
    pub(super) piped: &'static [&'static str],
    /// The message that a terminal shows for an empty list.
    pub(super) empty: &'static str,
}

pub(super) struct Printer {
    format: OutputFormat,
    layout: Layout,
    /// The buffered rows of a table, or `None` if items are printed as they come.
    rows: Option<Vec<Vec<String>>>,
}

impl OutputFormat {
    /// Calls a listing tool, and prints the items of all its pages.
    pub(super) async fn list(
        self,
        terminal: &Terminal,
        tool: &str,
        arguments: Value,
        layout: Layout,
    ) -> CommandResult {
        let mut printer = Printer::new(self, layout);
        terminal
            .for_each_item(tool, arguments, |item| printer.add(item))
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
    fn new(format: OutputFormat, layout: Layout) -> Self {
        Self {
            format,
            layout,
            rows: (!format.json && io::stdout().is_terminal()).then(Vec::new),
        }
    }

    /// Returns a printer that prints a table even to a pipe.
    pub(super) fn table(layout: Layout) -> Self {
        Self {
            format: OutputFormat::default(),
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
            None if self.format.json => print_line(item),
            None => print_line(
                self.layout
                    .piped
                    .iter()
                    .filter_map(at)
                    .map(|value| clean(&value, usize::MAX))
                    .collect::<Vec<_>>()
                    .join("\t"),
            ),
        }
    }

    pub(super) fn finish(self) -> CommandResult {
        let Some(mut rows) = self.rows else {
            return Ok(());
        };
        if rows.is_empty() {
            return print_line(self.layout.empty);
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
            print_line(cells.join("  ").trim_end())?;
        }
        Ok(())
    }
}

/// Prints one line to standard output. Unlike `println!`, it does not panic on a closed pipe.
pub(super) fn print_line(line: impl std::fmt::Display) -> CommandResult {
    Ok(writeln!(io::stdout(), "{line}")?)
}

/// Renders a JSON value for a table cell. An object shows only its keys.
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
