//! Page sizes and tokens. A token names the next page's first item, so any node can go on from it.

use std::str::FromStr;

use bailee_broker::{Cursor, MAX_PAGE};
use tonic::Status;

pub(crate) fn limit(page_size: u32) -> usize {
    if page_size == 0 { MAX_PAGE } else { MAX_PAGE.min(page_size as usize) }
}

/// A page of items by their names, none of which is empty, and the next page's token.
pub(crate) fn by_name<T>(
    mut items: Vec<T>,
    name: impl Fn(&T) -> &str,
    page_size: u32,
    token: &str,
) -> (Vec<T>, String) {
    items.retain(|item| name(item) >= token);
    items.sort_unstable_by(|a, b| name(a).cmp(name(b)));
    let next = items.get(limit(page_size)).map(|item| name(item).to_owned());
    items.truncate(limit(page_size));
    (items, next.unwrap_or_default())
}

/// No topic's name has a slash.
pub(crate) fn write_cursor(next: Option<Cursor>) -> String {
    next.map(|Cursor { topic, partition, offset }| format!("{topic}/{partition}/{offset}"))
        .unwrap_or_default()
}

pub(crate) fn read_cursor(token: &str) -> Result<Cursor, Status> {
    match token.split('/').collect::<Vec<_>>()[..] {
        [""] => Ok(Cursor::default()),
        [topic, partition, offset] => {
            Ok(Cursor { topic: topic.to_owned(), partition: number(partition)?, offset: number(offset)? })
        }
        _ => Err(bad_token()),
    }
}

fn number<T: FromStr>(text: &str) -> Result<T, Status> {
    text.parse().map_err(|_| bad_token())
}

fn bad_token() -> Status {
    Status::invalid_argument("page_token is not the next_page_token of a page")
}
