//! Words that both kinds of story use. Their ranges include both ends, as Kafka's do.

use std::num::ParseIntError;
use std::ops::Range;

use bailee_proto::Refusal;

pub fn span(offsets: Range<u64>) -> String {
    let (first, last) = (offsets.start, offsets.end - 1);
    if first == last { first.to_string() } else { format!("{first}-{last}") }
}

pub fn parse_span(text: &str) -> Result<Range<u64>, ParseIntError> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    Ok(first.parse()?..last.parse::<u64>()? + 1)
}

pub fn refused(refusal: &Refusal) -> String {
    format!("refused {:?}: {refusal}", refusal.reason())
}

pub fn or_refused<T>(result: Result<T, Refusal>, describe: impl FnOnce(T) -> String) -> String {
    result.map_or_else(|refusal| refused(&refusal), describe)
}

pub fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    if items.is_empty() { "none".into() } else { items.join(" ") }
}

pub fn lines(lines: impl IntoIterator<Item = String>) -> String {
    lines.into_iter().collect::<Vec<_>>().join("\n")
}
