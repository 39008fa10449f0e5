use std::fs;
use std::os::unix::fs::PermissionsExt;

use bailee_chaos::wait::{PATIENCE, until};
use bailee_rig::Process;

use super::*;

#[test]
fn exit_codes_accept_reject_and_retry() {
    in_shell(|shell| {
        shell.run("group configure g share.delivery.count.limit=2")?;
        shell.feed("produce jobs -K :", "a:0\nb:65\nc:3\n")?.text()?;
        let script = r#"code=$(cat); echo "$BAILEE_KEY $BAILEE_TOPIC/$BAILEE_PARTITION/$BAILEE_OFFSET $BAILEE_DELIVERY_COUNT"; echo noise >&2; echo "why $code" >&2; exit $code"#;
        let shown = shell.run(&format!("work jobs -g g -n 4 --retry-delay 10ms --json -- sh -c {script}"))?;
        assert_eq!(
            shown,
            "a jobs/0/0 1\nb jobs/0/1 1\nc jobs/0/2 1\nc jobs/0/2 2\n{\"succeeded\":1,\"failed\":2,\"rejected\":1}\n"
        );
        let dead = shell.json("dead list g")?;
        assert_eq!(column(&dead, "reason"), json!(["exit status: 65: why 65", "exit status: 3: why 3"]));
        assert_eq!(column(&dead, "cause"), json!(["rejected", "exhausted"]));
        Ok(())
    });
}

#[test]
fn values_and_arguments_never_meet_a_shell() {
    in_shell(|shell| {
        shell
            .feed("produce jobs", format!("$(touch pwned); `touch pwned`\n{}\n", "x".repeat(900_000)))?
            .text()?;
        assert_eq!(shell.run("work jobs -g g -n 1 -- cat")?, "$(touch pwned); `touch pwned`");
        // Nor does a program that ignores a large value fail for that.
        assert_eq!(shell.run("work jobs -g g -n 1 -- echo $HOME;*")?, "$HOME;*\n");
        assert!(!shell.0.root().join("pwned").exists());
        assert_eq!(shell.json("group describe g")?["lag"], 0);
        Ok(())
    });
}

#[test]
fn a_program_that_cannot_start_costs_no_attempt() {
    in_shell(|shell| {
        shell.feed("produce jobs", "a\nb\nc\n")?.text()?;
        for (name, text) in [("no-interpreter", "#!/no/such/shell\n"), ("no-first-line", "touch pwned\n")] {
            fs::write(shell.0.root().join(name), text)?;
            fs::set_permissions(shell.0.root().join(name), fs::Permissions::from_mode(0o755))?;
        }
        for program in ["no-such-program", "./no-interpreter", "./no-first-line"] {
            let (code, cause) = shell.failure(&format!("work jobs -g g -c 2 -- {program}"), "")?;
            assert!(code == 127 && cause.starts_with(&format!("cannot start {program}: ")), "{cause}");
        }
        assert_eq!(shell.run("work jobs -g g -n 3 -- printenv BAILEE_DELIVERY_COUNT")?, "1\n1\n1\n");
        Ok(())
    });
}

#[test]
fn programs_run_side_by_side_keep_their_locks_and_finish_after_a_signal() {
    in_shell(|shell| {
        shell.run("group configure g share.record.lock.duration.ms=3000")?;
        shell.feed("produce jobs", "a\nb\nc\n")?.text()?;
        let script = "echo begun; until [ -e gate ]; do sleep 0.1; done";
        let mut work =
            Process::spawn(&mut shell.command(&format!("work jobs -g g -c 2 -- sh -c {script}"))?)?;
        assert_eq!([work.read_line(PATIENCE)?, work.read_line(PATIENCE)?], ["begun"; 2]);
        bailee_rig::run(Command::new("kill").args(["-INT", &work.pid().to_string()]))?;
        until("the locks to outlast their duration", || {
            let locks = shell.json("group in-flight g")?;
            ensure!(column(&locks, "delivery_count") == json!([1, 1]), "{locks}");
            Ok((locks[0]["age_ms"].as_u64() > Some(4500)).then_some(()))
        })?;
        fs::write(shell.0.root().join("gate"), "")?;
        let (status, more) = work.finish(PATIENCE)?;
        assert!(status.success() && more.is_empty());
        assert_eq!(
            shell.run("work jobs -g g --idle 2s -- printenv BAILEE_OFFSET BAILEE_DELIVERY_COUNT")?,
            "2\n1\n"
        );
        Ok(())
    });
}

#[test]
fn a_timeout_kills_the_program_and_its_children() {
    in_shell(|shell| {
        shell.run("group configure g share.delivery.count.limit=2")?;
        shell.feed("produce jobs", "a\n")?.text()?;
        // A surviving child would keep the output open, and this waiting.
        shell.run("work jobs -g g -n 2 --timeout 200ms --retry-delay 0 -- sh -c sleep 600 & wait")?;
        assert_eq!(column(&shell.json("dead list g")?, "reason"), json!(["killed at its timeout"]));
        Ok(())
    });
}

#[test]
fn a_closed_pipe_ends_work_quietly_and_fails_no_record() {
    in_shell(|shell| {
        shell.feed("produce jobs", "a\nb\n")?.text()?;
        let (reader, writer) = std::io::pipe()?;
        drop(reader);
        let output = shell.command("work jobs -g g -- cat")?.stdout(writer).output()?;
        assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]));
        assert_eq!(shell.run("work jobs -g g -n 2 -- printenv BAILEE_DELIVERY_COUNT")?, "1\n1\n");
        Ok(())
    });
}

#[test]
fn a_second_signal_kills_the_program_and_its_children() {
    in_shell(|shell| {
        shell.feed("produce jobs", "a\n")?.text()?;
        let script = "echo begun; sleep 600 & wait";
        let mut work = Process::spawn(&mut shell.command(&format!("work jobs -g g -- sh -c {script}"))?)?;
        assert_eq!(work.read_line(PATIENCE)?, "begun");
        // Two of one kind could arrive as one.
        for signal in ["-INT", "-TERM"] {
            bailee_rig::run(Command::new("kill").args([signal, &work.pid().to_string()]))?;
        }
        // A surviving child would keep the output open.
        assert_eq!(work.finish(PATIENCE)?.0.code(), Some(130));
        assert_eq!(shell.run("work jobs -g g -n 1 -- printenv BAILEE_DELIVERY_COUNT")?, "2\n");
        Ok(())
    });
}

#[test]
fn a_running_job_is_accepted_after_the_only_named_node_has_died() {
    on_cluster(Cluster::bailee(3), |cluster| {
        Shell(cluster).feed("produce jobs", "a\n")?.text()?;
        let (server, script) =
            (cluster.node(1).api_address(), "echo begun; until [ -e gate ]; do sleep 0.1; done");
        let line = format!("work jobs -g g -n 1 --server {server} -- sh -c {script}");
        let mut work = Process::spawn(&mut Shell(cluster).command(&line)?)?;
        assert_eq!(work.read_line(PATIENCE)?, "begun");
        cluster.kill(1)?;
        fs::write(cluster.root().join("gate"), "")?;
        let ((status, more), shell) = (work.finish(PATIENCE)?, Shell(cluster));
        assert!(status.success() && more.is_empty());
        assert_eq!(shell.json("group describe g")?["lag"], 0);
        until("the status to show the loss", || {
            let shown = shell.feed("cluster status --json", "")?.out;
            Ok((serde_json::from_slice::<Value>(&shown)?["state"] == "degraded").then_some(()))
        })
    });
}
