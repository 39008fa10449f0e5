use bailee_chaos::scenario::on_cluster;
use bailee_rig::Cluster;

use super::await_finished;
use super::readme::Section;

#[test]
fn every_payment_ends_charged_once_or_as_a_dead_letter() {
    on_cluster(Cluster::bailee(3), |cluster| {
        let demo = Section::titled("Payment retries with Spring Boot")?;
        let mut expected = demo.output()?;
        let mut service = demo.start(cluster)?;

        let about_an_order = |line: &String| line.starts_with("order-");
        let mut log = Vec::new();
        while log.len() < expected.len() {
            log.extend(Some(service.read_line()?).filter(about_an_order));
        }
        await_finished(cluster, "payment-retry", 5)?;
        await_finished(cluster, "payment-review", 2)?;
        log.extend(service.stop()?.into_iter().filter(about_an_order));

        // The listeners run side by side.
        log.sort();
        expected.sort();
        assert_eq!(log, expected);
        Ok(())
    });
}
