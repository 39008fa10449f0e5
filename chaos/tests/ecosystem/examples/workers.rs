use bailee_chaos::for_each_client;
use bailee_chaos::scenario::on_cluster;
use bailee_chaos::stock::Client;
use bailee_rig::{Builder, Cluster};

use super::await_finished;
use super::readme::Section;

fn prints_and_accepts_each_job(language: Client) {
    works(Cluster::bailee(3).set("bailee.share.auto.offset.reset", "earliest"), &format!("{language:?}"));
}
for_each_client!(prints_and_accepts_each_job);

#[test]
fn the_grpc_worker_does_so_with_no_setting() {
    works(Cluster::bailee(3), "Python over gRPC");
}

fn works(cluster: Builder, heading: &str) {
    on_cluster(cluster, |cluster| {
        let jobs = Section::titled("Workers")?;
        jobs.run(cluster)?;
        let mut worker = Section::titled(heading)?.start(cluster)?;
        assert_eq!([worker.read_line()?, worker.read_line()?], *jobs.output()?);
        await_finished(cluster, "workers", 2)?;
        assert_eq!(worker.stop()?, [""; 0]);
        Ok(())
    });
}
