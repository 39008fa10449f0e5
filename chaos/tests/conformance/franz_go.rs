//! franz-go's share group tests, run from the published module that `clients/go` depends on.

use std::collections::BTreeSet;
use std::env;
use std::process::Command;

use anyhow::Result;
use bailee_chaos::scenario::on_cluster;
use bailee_rig::{Cluster, run};

const TESTS: &str = "^TestShareGroup";
/// How many records the ETL test moves. Its own default, 500,000, takes a debug build minutes.
const RECORDS_VARIABLE: &str = "KGO_TEST_RECORDS";
const DEFAULT_RECORDS: &str = "50000";

#[test]
fn its_share_group_tests_pass_on_three_nodes_with_none_skipped() {
    on_cluster(Cluster::bailee(3), |cluster| {
        let listing = go_test(cluster, &["-list", TESTS])?;
        let listed: BTreeSet<_> = listing.lines().filter(|line| line.starts_with("Test")).collect();
        assert!(!listed.is_empty(), "no test matches {TESTS}");

        let report = go_test(cluster, &["-v", "-run", TESTS])?;
        println!("{report}");
        // `go test` succeeds when tests skip, as these do if they dislike the broker's versions.
        assert!(!report.contains("--- SKIP"), "a test was skipped");
        let passed = report.lines().filter_map(|line| line.strip_prefix("--- PASS: ")?.split(' ').next());
        assert_eq!(BTreeSet::from_iter(passed), listed);
        Ok(())
    });
}

fn go_test(cluster: &Cluster, arguments: &[&str]) -> Result<String> {
    run(Command::new("go")
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/clients/go"))
        .env("KGO_SEEDS", cluster.bootstrap())
        .env(RECORDS_VARIABLE, env::var_os(RECORDS_VARIABLE).unwrap_or(DEFAULT_RECORDS.into()))
        .env("KGO_LOG_LEVEL", "none")
        // The tests mostly wait, so they run together however few cores there are.
        .args(["test", "-vet=off", "-count=1", "-parallel=8", "github.com/twmb/franz-go/pkg/kgo"])
        .args(arguments))
}
