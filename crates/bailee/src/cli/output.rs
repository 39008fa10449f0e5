//! Tables for people and JSON for scripts. Neither lets a control character through.

use std::fmt::Write as _;
use std::io::{self, BufWriter, Write};
use std::time::Duration;

use anyhow::Result;
use comfy_table::{Table, presets};
use futures::{Stream, StreamExt, TryStreamExt};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use itertools::Itertools;
use serde_json::Value;

/// A table is measured before it is printed, so it shows no more than this unless told to.
const TABLE_ROWS: usize = 1000;
const SPIN: Duration = Duration::from_millis(120);

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// What a command did.
    pub fn report(self, sentence: &str, value: &Value) -> Result<()> {
        print(&if self.json { to_json(value) } else { escape(sentence.as_bytes()) })
    }

    /// One JSON array, or a table with a column for each of the objects' fields.
    pub async fn list(
        self,
        rows: impl Stream<Item = bailee_client::Result<Value>> + Unpin,
        limit: Option<usize>,
        if_empty: &str,
    ) -> Result<()> {
        if !self.json {
            let limit = limit.unwrap_or(TABLE_ROWS);
            let mut rows: Vec<_> = rows.take(limit.saturating_add(1)).try_collect().await?;
            let has_more = !rows.split_off(limit.min(rows.len())).is_empty();
            print(&if rows.is_empty() && !has_more { escape(if_empty.as_bytes()) } else { table(&rows) })?;
            if has_more {
                tracing::warn!("There are more than these {limit}; see --limit and --json.");
            }
            return Ok(());
        }
        let (mut rows, mut out) = (rows.take(limit.unwrap_or(usize::MAX)), BufWriter::new(io::stdout()));
        let mut is_first = true;
        while let Some(row) = rows.try_next().await? {
            write!(out, "{}\n{}", if std::mem::take(&mut is_first) { '[' } else { ',' }, to_json(&row))?;
        }
        writeln!(out, "{}", if is_first { "[]" } else { "\n]" })?;
        Ok(out.flush()?)
    }

    /// One JSON object, or its plain fields and then a table for each of its lists of objects.
    pub fn describe(self, value: &Value) -> Result<()> {
        if self.json {
            return print(&to_json(value));
        }
        let fields = value.as_object().into_iter().flatten();
        let (lists, plain): (Vec<_>, Vec<_>) =
            fields.partition(|(_, value)| value.get(0).is_some_and(Value::is_object));
        let plain = plain.iter().map(|(name, value)| [format!("{}:", title(name)), cell(name, value)]);
        let lists = lists.iter().map(|(name, rows)| {
            format!("{}:\n{}", title(name), table(rows.as_array().map_or(&[], Vec::as_slice)))
        });
        print(&[grid(plain.map(Vec::from))].into_iter().chain(lists).join("\n\n"))
    }
}

pub fn print(text: &str) -> Result<()> {
    Ok(writeln!(io::stdout(), "{text}")?)
}

pub fn table(rows: &[Value]) -> String {
    let names = rows.iter().filter_map(Value::as_object).flat_map(|row| row.keys()).unique().collect_vec();
    let header = names.iter().map(|name| title(name).to_uppercase()).collect();
    let cells = |row: &Value| names.iter().map(|name| cell(name, &row[name])).collect();
    grid([header].into_iter().chain(rows.iter().map(cells)))
}

fn grid(rows: impl Iterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

fn title(name: &str) -> String {
    let words = name.trim_end_matches("_ms").replace('_', " ");
    words
        .char_indices()
        .map(|(at, letter)| if at == 0 { letter.to_ascii_uppercase() } else { letter })
        .collect()
}

/// A number whose name ends in `_ms` is a length of time.
fn cell(name: &str, value: &Value) -> String {
    match value {
        Value::String(text) => escape(text.as_bytes()),
        Value::Bool(is_so) => if *is_so { "yes" } else { "no" }.into(),
        Value::Number(ms) if name.ends_with("_ms") => duration(ms.as_u64().unwrap_or(0)),
        Value::Array(items) if !items.is_empty() => items.iter().map(|item| cell(name, item)).join(", "),
        Value::Object(fields) => fields.iter().map(|(name, value)| cell(name, value)).join("="),
        Value::Null | Value::Array(_) => "-".into(),
        Value::Number(number) => number.to_string(),
    }
}

/// To two units.
fn duration(ms: u64) -> String {
    match ms / 1000 {
        0 => format!("{ms}ms"),
        1..60 => format!("{}.{}s", ms / 1000, ms % 1000 / 100),
        seconds @ 60..3600 => format!("{}m {}s", seconds / 60, seconds % 60),
        seconds @ 3600..86_400 => format!("{}h {}m", seconds / 3600, seconds % 3600 / 60),
        seconds => format!("{}d {}h", seconds / 86_400, seconds % 86_400 / 3600),
    }
}

pub fn milliseconds(duration: Option<impl TryInto<Duration>>) -> Option<u64> {
    Some(duration?.try_into().ok()?.as_millis() as u64)
}

pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Bytes as text that a terminal only displays.
pub fn escape(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for letter in chunk.valid().chars() {
            if is_active(letter) { text.extend(letter.escape_default()) } else { text.push(letter) }
        }
        text.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    text
}

/// JSON itself escapes only the first 32 characters.
pub fn to_json(value: &Value) -> String {
    let json = value.to_string();
    if !json.contains(is_active) {
        return json;
    }
    json.chars().fold(String::new(), |mut text, letter| {
        let _ = if is_active(letter) {
            write!(text, "\\u{:04x}", u32::from(letter))
        } else {
            text.write_char(letter)
        };
        text
    })
}

/// Control characters, and those that reverse the text around them.
fn is_active(letter: char) -> bool {
    letter.is_control() || matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Shown on standard error, if that is a terminal, until it is dropped.
pub fn progress(template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(&format!("{{spinner}} {template} ({{elapsed}})"));
    let bar = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
    bar.set_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
    bar.enable_steady_tick(SPIN);
    bar
}

pub async fn with_progress<T>(doing: &str, work: impl Future<Output = T>) -> T {
    let _bar = progress(doing);
    work.await
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const HOSTILE: &str = "a\u{1b}[2J\r\n\u{7f}\u{9b}\u{202e}é";

    #[test]
    fn nothing_that_acts_on_a_terminal_is_left() {
        assert_eq!(
            escape(&[HOSTILE.as_bytes(), &[0xff]].concat()),
            r"a\u{1b}[2J\r\n\u{7f}\u{9b}\u{202e}é\xff"
        );
        let json = to_json(&json!(HOSTILE));
        assert_eq!(json, r#""a\u001b[2J\r\n\u007f\u009b\u202eé""#);
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), HOSTILE);
    }

    #[test]
    fn a_table_has_a_column_for_each_field() {
        let rows = [
            json!({"name": "a\tb", "age_ms": 61_500, "topics": ["x", "y"]}),
            json!({"name": "c", "up": true}),
        ];
        assert_eq!(
            table(&rows),
            "NAME  AGE    TOPICS  UP\na\\tb  1m 1s  x, y    -\nc     -      -       yes"
        );
    }
}
