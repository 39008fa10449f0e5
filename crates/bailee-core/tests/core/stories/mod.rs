//! Scripts of commands with their expected output. Each runner's `Step` lists its commands.
//!
//! After every command the machines restart from a checkpoint, so each story also shows that its
//! behaviour outlives a node. `UPDATE_GOLDENFILES=1` rewrites the output: read the difference as
//! carefully as code.

mod group;
mod share;
mod text;

use std::path::Path;

use test_each_file::test_each_path;

test_each_path! { in "crates/bailee-core/tests/core/scripts/share" as of_sharing => run_share }
test_each_path! { in "crates/bailee-core/tests/core/scripts/group" as of_groups => run_group }

type Output = Result<String, Box<dyn std::error::Error>>;

fn run_share(script: &Path) {
    goldenscript::run(&mut share::ShareStory::new(), script).unwrap();
}

fn run_group(script: &Path) {
    goldenscript::run(&mut group::GroupStory::new(), script).unwrap();
}
