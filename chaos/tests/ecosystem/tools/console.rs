//! The tools that move records: the console clients and the perf tests.

use bailee_chaos::wire::batch::{DELIVER_AT, now_ms};

use super::with_tools;

#[test]
fn the_console_consumer_releases_and_accepts_what_the_console_producer_sent() {
    with_tools(|tools| {
        let queue = tools.queue(1)?;
        let producer = tools.start("console-producer --topic jobs --reader-property parse.key=true")?;
        producer.finish(&["greeting\thello"])?.lines()?;

        let consume = "console-share-consumer --topic jobs --group workers --max-messages 1 \
                       --formatter-property print.key=true --formatter-property print.delivery=true";
        assert_eq!(tools.run(&format!("{consume} --release"))?, ["Delivery:1 greeting hello"]);
        assert_eq!(tools.run(consume)?, ["Delivery:2 greeting hello"]);
        assert_eq!(queue.remaining()?, []);
        Ok(())
    });
}

#[test]
fn a_bad_delivery_time_is_explained_and_a_good_one_lets_a_later_record_overtake() {
    with_tools(|tools| {
        tools.queue(1)?;
        let produce =
            "console-producer --topic jobs --compression-codec lz4 --reader-property parse.headers=true";
        let line = |time: &str, value| format!("{DELIVER_AT}:{time}\t{value}");
        let refused = tools.start(&format!("{produce} --sync"))?.finish(&[&line("tomorrow", "refused")])?;
        refused.assert_complains(DELIVER_AT);

        let later = (now_ms() + 3_600_000).to_string();
        tools.start(produce)?.finish(&[&line(&later, "later"), &line("0", "now")])?.lines()?;
        assert_eq!(
            tools.run("console-share-consumer --topic jobs --group workers --max-messages 1")?,
            ["now"]
        );
        Ok(())
    });
}

#[test]
fn the_perf_tests_move_every_record_once() {
    with_tools(|tools| {
        let queue = tools.queue(3)?;
        let produced = tools
            .run("producer-perf-test --topic jobs --num-records 5000 --record-size 100 --throughput -1")?;
        assert!(produced.last().unwrap().starts_with("5000 records sent,"), "{produced:#?}");

        let consumed = tools.run(
            "share-consumer-perf-test --topic jobs --group workers --num-records 5000 --threads 2 --timeout 40000",
        )?;
        let [header, figures] = &consumed[..] else { panic!("{consumed:#?}") };
        let mut columns = header.split(", ").zip(figures.split(", "));
        assert!(columns.any(|column| column == ("data.consumed.in.nMsg", "5000")), "{consumed:#?}");
        assert_eq!(queue.remaining()?, []);
        Ok(())
    });
}
