//! kafka-get-offsets and kafka-delete-records.

use std::fs;

use tempfile::NamedTempFile;

use super::{DAY, NEW_YEAR, NOTHING, drain_offsets, with_tools};

#[test]
fn offsets_are_found_by_position_and_by_time() {
    with_tools(|tools| {
        tools.dated_queue()?;
        let at = |time: &str| tools.run(&format!("get-offsets --topic jobs --time {time}"));
        assert_eq!(at("latest")?, ["jobs:0:6", "jobs:1:6"]);
        assert_eq!(at("max-timestamp")?, ["jobs:0:4", "jobs:1:4"]);
        assert_eq!(at(&(NEW_YEAR + 1).to_string())?, ["jobs:0:2", "jobs:1:2"]);
        assert_eq!(at(&(NEW_YEAR + 3 * DAY).to_string())?, NOTHING);
        Ok(())
    });
}

#[test]
fn deleted_records_are_neither_listed_nor_delivered() {
    with_tools(|tools| {
        let queue = tools.dated_queue()?;
        let plan = NamedTempFile::new()?;
        fs::write(
            &plan,
            r#"{"version": 1, "partitions": [
                {"topic": "jobs", "partition": 0, "offset": 3},
                {"topic": "jobs", "partition": 1, "offset": 7}
            ]}"#,
        )?;
        let report = tools.run(&format!("delete-records --offset-json-file {}", plan.path().display()))?;
        let reports = |start| report.iter().any(|line| line.starts_with(start));
        assert!(reports("partition: jobs-0 low_watermark: 3"), "{report:#?}");
        assert!(
            reports("partition: jobs-1 error: org.apache.kafka.common.errors.OffsetOutOfRange"),
            "{report:#?}"
        );

        assert_eq!(tools.run("get-offsets --topic jobs --time earliest")?, ["jobs:0:3", "jobs:1:0"]);
        assert_eq!(drain_offsets(&queue)?, [3..6, 0..6].map(Vec::from_iter));
        Ok(())
    });
}
