use std::thread::sleep;
use std::time::Duration;

use bailee_chaos::for_each_client;
use bailee_chaos::queue::Queue;
use bailee_chaos::record::values;
use bailee_chaos::scenario::{on_cluster, start_all};
use bailee_chaos::stock::Client;
use bailee_rig::Cluster;

use super::SPREAD;

const RECORDS_PER_KILL: usize = 600;

for_each_client!(an_idempotent_producer_neither_repeats_nor_reorders_through_kills);
fn an_idempotent_producer_neither_repeats_nor_reorders_through_kills(client: Client) {
    on_cluster(Cluster::bailee(3), |cluster| {
        let queue = Queue::create(cluster.node(1).address(), SPREAD)?;
        let mut producer = client.producer(&cluster.bootstrap(), &queue.topic.name, "all", "none")?;
        let mut sent = vec![Vec::new(); SPREAD as usize];
        for victim in cluster.ids() {
            for (index, partition) in (0..RECORDS_PER_KILL).zip((0..SPREAD).cycle()) {
                let value = format!("{victim}-{index}");
                producer.send(partition, &value)?;
                sent[partition as usize].push(value);
                if index == 0 {
                    // The producer is up and connected before the clock to the kill starts.
                    producer.next_produced()?;
                } else if index == RECORDS_PER_KILL / 2 {
                    cluster.kill(victim)?;
                }
                // A steady trickle keeps requests in flight at the kill.
                sleep(Duration::from_millis(1));
            }
            (1..RECORDS_PER_KILL).try_for_each(|_| producer.next_produced().map(drop))?;
            start_all(cluster)?;
        }
        producer.finish()?;

        let stored = queue.read_back()?;
        assert_eq!(values(&stored), sent.concat());
        assert_eq!(stored, producer.produced());
        Ok(())
    });
}
