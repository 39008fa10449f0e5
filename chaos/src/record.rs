//! Records as every client reports them.

/// A value at its place in a topic.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stored {
    pub partition: i32,
    pub offset: i64,
    pub value: String,
}

/// A record handed to a member for the `count`th time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Delivery {
    pub record: Stored,
    pub count: i16,
}

pub fn values(records: &[Stored]) -> Vec<&str> {
    records.iter().map(|record| record.value.as_str()).collect()
}

pub fn records(deliveries: &[Delivery]) -> Vec<Stored> {
    deliveries.iter().map(|delivery| delivery.record.clone()).collect()
}

/// What delivering each of `records` for the `count`th time looks like.
pub fn delivered(records: &[Stored], count: i16) -> Vec<Delivery> {
    records.iter().map(|record| Delivery { record: record.clone(), count }).collect()
}
