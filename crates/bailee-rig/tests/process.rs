use std::process::Command;
use std::time::Duration;

use bailee_rig::{Process, Usage, wait_for};

const PATIENCE: Duration = Duration::from_secs(30);

fn shell(script: &str) -> Process {
    Process::spawn(Command::new("sh").args(["-c", script])).unwrap()
}

#[test]
fn lines_go_in_and_come_out() {
    let mut process = shell("cat; echo bye");
    process.write_line("hello").unwrap();
    assert_eq!(process.read_line(PATIENCE).unwrap(), "hello");
    let (status, unread) = process.finish(PATIENCE).unwrap();
    assert!(status.success());
    assert_eq!(unread, ["bye"]);
}

#[test]
fn reading_from_an_ended_process_names_its_status() {
    let error = shell("exit 3").read_line(PATIENCE).unwrap_err();
    assert!(error.to_string().contains("exit status: 3"), "{error}");
}

#[test]
fn a_frozen_process_is_silent_until_thawed() {
    let mut process = shell("exec cat");
    process.freeze().unwrap();
    process.write_line("late").unwrap();
    assert_eq!(process.poll_line(Duration::from_millis(200)).unwrap(), None);
    process.thaw().unwrap();
    assert_eq!(process.read_line(PATIENCE).unwrap(), "late");
}

#[test]
fn a_busy_process_uses_cpu_until_it_is_dropped() {
    let process = shell("i=0; while [ $i -lt 50000000 ]; do i=$((i + 1)); done");
    let usage = wait_for("CPU time", PATIENCE, || {
        let usage = process.usage()?;
        Ok((usage.cpu >= Duration::from_millis(50)).then_some(usage))
    });
    assert!(usage.unwrap().rss_bytes > 0);

    let pid = process.pid();
    drop(process);
    assert!(Usage::of(pid).is_err());
}
