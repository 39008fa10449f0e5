//! The command line, as a shell runs it.

mod admin;
mod lines;
mod work;

use std::io::Write;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use bailee_chaos::scenario::on_cluster;
use bailee_rig::{Cluster, bailee_command};
use serde_json::{Value, json};

struct Shell<'a>(&'a Cluster);

#[derive(Debug, PartialEq)]
struct Ended {
    code: i32,
    out: Vec<u8>,
    errors: String,
}

#[track_caller]
fn in_shell(scenario: impl FnOnce(Shell) -> Result<()>) {
    on_cluster(Cluster::bailee(1).set("group.share.record.lock.duration.ms", 120_000), |cluster| {
        scenario(Shell(cluster))
    });
}

impl Shell<'_> {
    /// Words are separated by spaces, but all after `-c` is one.
    fn command(&self, line: &str) -> Result<Command> {
        let (words, script) =
            line.split_once(" sh -c ").map_or((line, None), |(words, script)| (words, Some(script)));
        let mut command = bailee_command()?;
        command
            .env("BAILEE_SERVER", self.0.api_addresses())
            .current_dir(self.0.root())
            .args(words.split(' '));
        command.args(script.into_iter().flat_map(|script| ["sh", "-c", script]));
        Ok(command)
    }

    fn feed(&self, line: &str, input: impl AsRef<[u8]>) -> Result<Ended> {
        let mut child = self
            .command(line)?
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        // It may end without reading.
        drop(child.stdin.take().unwrap().write_all(input.as_ref()));
        let output = child.wait_with_output()?;
        Ok(Ended {
            code: output.status.code().unwrap(),
            out: output.stdout,
            errors: String::from_utf8(output.stderr)?,
        })
    }

    fn run(&self, line: &str) -> Result<String> {
        self.feed(line, "")?.text()
    }

    fn json(&self, line: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.run(&format!("--json {line}"))?)?)
    }

    /// The exit code and the one line of a command that fails.
    fn failure(&self, line: &str, input: impl AsRef<[u8]>) -> Result<(i32, String)> {
        let Ended { code, errors, .. } = self.feed(line, input)?;
        ensure!(errors.lines().count() == 1 && errors.starts_with("error: "), "{line}: {errors}");
        Ok((code, errors["error: ".len()..].trim_end().to_owned()))
    }

    /// One field of each of a topic's records.
    fn peek(&self, topic: &str, field: &str) -> Result<Value> {
        Ok(column(&self.json(&format!("topic peek {topic} --count 100"))?, field))
    }
}

impl Ended {
    fn text(self) -> Result<String> {
        ensure!(self.code == 0, "it exited with {}: {}", self.code, self.errors);
        Ok(String::from_utf8(self.out)?)
    }
}

fn column(rows: &Value, field: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[field].clone()).collect()
}

#[test]
fn the_demo_shows_the_locks_surviving_and_leaves_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let shown =
        bailee_rig::run(bailee_command().unwrap().args(["demo", "--json"]).env("TMPDIR", folder.path()))
            .unwrap();
    let shown: Value = serde_json::from_str(&shown).unwrap();
    assert_eq!(column(&shown["after"], "delivery_count"), json!([3, 1, 1, 2, 1, 1]));
    assert_eq!(column(&shown["after"], "holder"), column(&shown["before"], "holder"));
    assert_ne!(shown["killed"], shown["new_leader"]);
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn completions_know_the_commands() {
    let script = bailee_rig::run(bailee_command().unwrap().args(["completions", "bash"])).unwrap();
    let ask = "COMP_WORDS=(bailee dead red); COMP_CWORD=2; _bailee bailee red dead; echo $COMPREPLY";
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("script"), format!("{script}\n{ask}")).unwrap();
    assert_eq!(
        bailee_rig::run(Command::new("bash").arg(folder.path().join("script"))).unwrap().trim(),
        "redrive"
    );
}

#[test]
fn the_manuals_first_commands_work() {
    in_shell(|shell| {
        let (_, rest) = include_str!("../../../../docs/cli.md").split_once("```sh\n").unwrap();
        let function = format!("bailee() {{ {:?} \"$@\"; }}\n", bailee_command()?.get_program());
        let mut sh = Command::new("sh");
        sh.args(["-ec", &(function + rest.split_once("```").unwrap().0)])
            .env("BAILEE_SERVER", shell.0.api_addresses());
        let shown = bailee_rig::run(&mut sh)?;
        assert!(shown.starts_with("Produced 2 records to jobs.\nWASH\nDRY\nwash\ndry\nName:"), "{shown}");
        Ok(())
    });
}
