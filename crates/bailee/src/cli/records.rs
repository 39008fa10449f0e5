//! Records as JSON objects.

use bailee_client::proto::{Header, Record};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde_json::{Map, Value, json};

/// `fields` and then the record's own. Bytes that are not UTF-8 stand under a name that ends in `_base64`.
pub fn with_record(mut fields: Value, record: &Record) -> Value {
    let header = |Header { name, value }: &Header| {
        Value::Object(Map::from_iter([("name".into(), json!(name)), field("value", Some(value))]))
    };
    if let Value::Object(fields) = &mut fields {
        fields.extend([
            ("time".into(), json!(time(record.timestamp_ms))),
            field("key", record.key.as_deref()),
            ("headers".into(), record.headers.iter().map(header).collect()),
            field("value", Some(&record.value)),
        ]);
    }
    fields
}

pub fn time(unix_ms: i64) -> Option<String> {
    Timestamp::from_millisecond(unix_ms).ok().filter(|_| unix_ms >= 0).map(|time| format!("{time:.3}"))
}

fn field(name: &str, bytes: Option<&[u8]>) -> (String, Value) {
    match bytes.map(str::from_utf8).transpose() {
        Ok(text) => (name.into(), json!(text)),
        Err(_) => (format!("{name}_base64"), json!(bytes.map(|bytes| BASE64_STANDARD.encode(bytes)))),
    }
}
