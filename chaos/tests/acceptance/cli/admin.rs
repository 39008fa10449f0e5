use bailee_rig::Port;

use super::*;

#[test]
fn topics_are_created_configured_described_and_deleted() {
    in_shell(|shell| {
        assert_eq!(shell.json("topic list")?, json!([]));
        assert_eq!(
            shell.run("topic create jobs -p 2 --set retention.bytes=5000")?,
            "Created topic jobs, with 2 partitions.\n"
        );
        shell.run("topic configure jobs --partitions 3")?;
        let changed = shell.json("topic configure jobs retention.ms=60000 --unset retention.bytes")?;
        assert_eq!(
            (column(&changed, "name"), column(&changed, "is_set")),
            (json!(["retention.bytes", "retention.ms"]), json!([false, true]))
        );
        shell.feed("produce jobs -p 2", "a\n")?.text()?;
        assert_eq!(shell.run("topic list")?, "NAME  PARTITIONS\njobs  3\n");
        let described = shell.json("topic describe jobs")?;
        assert_eq!(column(&described["partitions"], "end_offset"), json!([0, 0, 1]));
        assert_eq!(described["settings"], json!([{"name": "retention.ms", "value": "60000"}]));
        let asked = shell.feed("topic delete jobs", "Y\r\n")?;
        assert_eq!((asked.code, &*asked.errors), (0, "Delete topic jobs and its 1 record? [y/N] \n"));
        assert_eq!(shell.json("topic list")?, json!([]));

        shell.run("cluster configure message.max.bytes=3")?;
        assert!(shell.failure("produce jobs", "four\n")?.1.contains("larger than the 3 bytes"));
        let status = shell.json("cluster status")?;
        assert_eq!(
            (&status["state"], &status["nodes"][0]["api"]),
            (&json!("healthy"), &json!(shell.0.api_addresses()))
        );
        Ok(())
    });
}

#[test]
fn dead_letters_are_listed_shown_redriven_and_discarded() {
    in_shell(|shell| {
        shell.feed("produce jobs", "a\nb\nc\nd\n")?.text()?;
        shell.run("work jobs -g g -n 4 -c 4 -- sh -c exit 65")?;
        assert_eq!(
            column(&shell.json("dead list g")?, "record"),
            json!(["jobs/0/0", "jobs/0/1", "jobs/0/2", "jobs/0/3"])
        );
        assert_eq!(column(&shell.json("dead show g jobs/0/2")?, "value"), json!(["c"]));
        assert!(shell.run("dead show g")?.contains("\nValue:           d\n"));
        assert_eq!(shell.run("dead discard g jobs/0/0 --yes")?, "Discarded 1 dead letter.\n");
        assert_eq!(shell.json("dead redrive g jobs/0/3")?["records"], 1);
        assert_eq!(shell.run("consume jobs -g g -n 1")?, "d\n");
        assert_eq!(shell.run("dead redrive g")?, "Redrove 2 dead letters.\n");
        assert_eq!(
            (shell.run("consume jobs -g g -n 2")?, shell.json("dead list g")?),
            ("b\nc\n".into(), json!([]))
        );
        Ok(())
    });
}

#[test]
fn groups_are_steered_and_nothing_is_destroyed_without_consent() {
    in_shell(|shell| {
        shell.feed("produce jobs", "a\nb\nc\n")?.text()?;
        shell.run("work jobs -g g -n 1 -- sh -c exit 65")?;
        for line in [
            "topic delete jobs",
            "group purge g",
            "group reset g --to latest",
            "group delete g",
            "dead discard g",
        ] {
            for answer in ["", "n\n", "\n"] {
                let Ended { code, errors, .. } = shell.feed(line, answer)?;
                assert!(
                    code == 1 && errors.ends_with("nothing was changed; answer y, or pass --yes\n"),
                    "{line}: {errors}"
                );
            }
        }
        shell.run("group pause g")?;
        assert_eq!(shell.run("consume jobs -g g --idle 300ms")?, "");
        let listed = &shell.json("group list")?[0];
        assert_eq!(
            (&listed["lag"], &listed["paused"], &listed["members"]),
            (&json!(2), &json!(true), &json!(0))
        );
        assert_eq!(column(&shell.json("dead list g")?, "offset"), json!([0]));
        shell.run("group resume g")?;
        assert_eq!(shell.run("group purge g --topic jobs -y")?, "Purged 2 records.\n");
        shell.run("group reset g --to 2 -y")?;
        assert_eq!(shell.run("consume jobs -g g -n 1")?, "c\n");
        shell.run("group delete g -y")?;
        assert_eq!(shell.json("group list")?, json!([]));
        Ok(())
    });
}

#[test]
fn a_failure_is_one_line_with_its_cause_its_next_step_and_its_code() {
    in_shell(|shell| {
        shell.run("topic create jobs")?;
        let (closed, kafka) = (Port::reserve()?, shell.0.bootstrap());
        let unknown_group = "share group \"nope\" does not exist; see `bailee group list`";
        for line in [
            "group describe nope",
            "group pause nope",
            "dead list nope --json",
            "dead redrive nope",
            "group purge nope",
        ] {
            assert_eq!(shell.failure(line, "")?, (3, unknown_group.into()), "{line}");
        }
        let cases = [
            ("topic describe nope".into(), 3, "topic nope does not exist; see `bailee topic list`"),
            ("topic create jobs".into(), 5, "exists"),
            ("topic create a/b".into(), 2, "a topic name has 1 to 249"),
            ("topic configure jobs nope=1".into(), 2, "`configure` with no changes lists them"),
            ("produce jobs --delay 30".into(), 2, "with its unit"),
            ("consume jobs".into(), 2, "--group"),
            ("topic list --server localhost".into(), 2, "is not HOST:PORT"),
            (format!("topic list --server {closed}"), 4, "start one with `bailee serve`"),
            (format!("--server {kafka} topic list"), 4, "not a node's API port"),
        ];
        for (line, code, words) in cases {
            let (found, cause) = shell.failure(&line, "")?;
            assert!(found == code && cause.contains(words), "{line}: {found}, {cause}");
        }
        Ok(())
    });
}
