//! `produce` and `consume`.

use std::fs;
use std::io::{BufRead, BufReader};

use super::*;

#[test]
fn lines_as_people_save_them_give_the_same_records() {
    in_shell(|shell| {
        let utf16 =
            "\u{feff}a:é\r\nb: two \r\n".encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
        let saved = [
            "a:é\nb: two \n",
            "a:é\r\nb: two \r\n",
            "\u{feff}a:é\nb: two \n",
            "a:é\nb: two ",
            "\na:é\r\n\r\nb: two \n\n",
        ];
        for (number, bytes) in saved.map(str::as_bytes).into_iter().chain([&utf16[..]]).enumerate() {
            fs::write(shell.0.root().join("file"), bytes)?;
            assert_eq!(
                shell.run(&format!("produce t{number} file -K :"))?,
                format!("Produced 2 records to t{number}.\n")
            );
            shell.feed(&format!("produce t{number} -K :"), bytes)?.text()?;
            assert_eq!(shell.peek(&format!("t{number}"), "key")?, json!(["a", "b", "a", "b"]));
            assert_eq!(shell.peek(&format!("t{number}"), "value")?, json!(["é", " two ", "é", " two "]));
        }
        Ok(())
    });
}

#[test]
fn a_pipe_gets_the_bytes_and_a_terminal_table_or_json_gets_no_control_character() {
    in_shell(|shell| {
        let lines = b"\x1b[2J\x07\n\xff\xfe\xc2\x9b\n\xc2\x9b\x7f\n";
        shell.feed("produce jobs --key k --header \x1b=\x1b", [b"plain\n", &lines[..]].concat())?.text()?;
        assert_eq!(shell.feed("consume jobs -g pipe -n 4", "")?.out, [b"plain\n", &lines[..]].concat());
        let in_terminal =
            format!("{:?} consume jobs -g terminal -n 4", shell.command("consume")?.get_program());
        let mut script = Command::new("python3");
        script.args(["-c", "import pty, sys; pty.spawn(['sh', '-c', sys.argv[1]])", &in_terminal]);
        let shown =
            bailee_rig::run(script.env("BAILEE_SERVER", shell.0.api_addresses()))?.replace("\r\n", "\n");
        assert_eq!(shown, "plain\n\\u{1b}[2J\\u{7}\n\\xff\\xfe\\u{9b}\n\\u{9b}\\u{7f}\n");
        let as_json = shell.run("consume jobs -g json -n 4 --json")?;
        for text in [&as_json, &shell.run("topic peek jobs")?] {
            assert!(!text.contains(|letter: char| letter.is_control() && letter != '\n'), "{text:?}");
        }
        let objects: Value =
            as_json.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect();
        assert_eq!(column(&objects, "value"), json!(["plain", "\x1b[2J\x07", null, "\u{9b}\x7f"]));
        assert_eq!(
            (&objects[2]["value_base64"], &objects[0]["headers"]),
            (&json!("//7Cmw=="), &json!([{"name": "\x1b", "value": "\x1b"}]))
        );
        Ok(())
    });
}

#[test]
fn a_closed_pipe_ends_consume_quietly_and_costs_the_unwritten_records_nothing() {
    in_shell(|shell| {
        // Each is more than a pipe holds, so the second cannot have been written.
        shell
            .feed("produce jobs", ["a", "b", "c"].map(|letter| letter.repeat(200_000) + "\n").concat())?
            .text()?;
        let mut child =
            shell.command("consume jobs -g g")?.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        assert!(BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap()?.starts_with('a'));
        let output = child.wait_with_output()?;
        assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]));
        let rest = shell.run("consume jobs -g g --json --idle 2s")?;
        let rest: Value = rest.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect();
        assert_eq!(
            (column(&rest, "offset"), column(&rest, "delivery_count")),
            (json!([1, 2]), json!([1, 1]))
        );

        for line in ["topic peek jobs", "topic list --json", "completions zsh", "group describe g"] {
            let (reader, writer) = std::io::pipe()?;
            drop(reader);
            let output = shell.command(line)?.stdout(writer).output()?;
            assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]), "{line}");
        }
        Ok(())
    });
}

#[test]
fn a_full_disk_fails_consume_and_accepts_nothing() {
    in_shell(|shell| {
        shell.feed("produce jobs", "a\n")?.text()?;
        let output = shell.command("consume jobs -g g")?.stdout(fs::File::create("/dev/full")?).output()?;
        assert_eq!((output.status.code(), &shell.json("group describe g")?["lag"]), (Some(1), &json!(1)));
        Ok(())
    });
}

#[test]
fn a_bad_line_stops_produce_just_before_it() {
    in_shell(|shell| {
        shell.run("topic create jobs --set max.message.bytes=100")?;
        for length in [101, 1_000_000] {
            let (code, cause) =
                shell.failure("produce jobs", format!("ok\n\n{}\nlater\n", "x".repeat(length)))?;
            assert!(
                code == 1 && cause.starts_with("stopped after 1 record: line 3 is larger than the 100 bytes"),
                "{cause}"
            );
            assert!(cause.ends_with("`bailee topic configure jobs max.message.bytes=BYTES`"));
        }
        let (_, cause) = shell.failure(r"produce jobs -K \t", "k\tv\nkeyless\n")?;
        assert!(cause.contains(r#"line 2 has no "\t""#), "{cause}");
        assert_eq!(shell.peek("jobs", "value")?, json!(["ok", "ok", "v"]));
        assert!(shell.failure("produce jobs missing.txt", "")?.1.starts_with("cannot read missing.txt"));
        Ok(())
    });
}

#[test]
fn a_delayed_line_comes_after_a_later_one() {
    in_shell(|shell| {
        shell.feed("produce jobs --at 2999-01-01T00:00:00Z", "never\n")?.text()?;
        shell.feed("produce jobs --delay 1h", "later\n")?.text()?;
        shell.feed("produce jobs -k key", "now\n")?.text()?;
        assert_eq!(shell.run("consume jobs -g g -n 1 -K =")?, "key=now\n");
        assert_eq!(shell.json("group describe g")?["partitions"][0]["held_back"], 2);
        Ok(())
    });
}
