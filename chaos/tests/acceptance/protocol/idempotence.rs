use bailee_chaos::record::values;
use bailee_chaos::scenario::on_queue;
use bailee_chaos::wire::assert_refused;
use bailee_chaos::wire::batch::{Sequence, sequenced};
use kafka_protocol::ResponseError::{InvalidProducerEpoch, OutOfOrderSequenceNumber};

#[test]
fn a_repeated_batch_is_stored_once_and_answered_with_its_offset() {
    on_queue(1, |queue| {
        let mut connection = queue.connect()?;
        let producer = connection.init_producer()?;
        let batches = [sequenced(producer, &["a", "b"]), sequenced(producer.at(2), &["c"])];
        for _ in 0..2 {
            assert_eq!(connection.produce(&queue.topic, 0, batches[0].clone())?, 0);
            assert_eq!(connection.produce(&queue.topic, 0, batches[1].clone())?, 2);
        }
        assert_eq!(values(&queue.read_back()?), ["a", "b", "c"]);
        Ok(())
    });
}

#[test]
fn a_batch_that_skips_a_sequence_number_or_has_an_old_epoch_is_refused() {
    on_queue(1, |queue| {
        let mut connection = queue.connect()?;
        let producer = connection.init_producer()?;
        let mut produce =
            |sequence, value| connection.produce(&queue.topic, 0, sequenced(sequence, &[value]));
        produce(producer, "a")?;
        assert_refused(produce(producer.at(2), "early"), OutOfOrderSequenceNumber);
        produce(producer.at(1), "b")?;
        produce(Sequence { epoch: producer.epoch + 1, ..producer }, "c")?;
        assert_refused(produce(producer.at(2), "stale"), InvalidProducerEpoch);
        assert_eq!(values(&queue.read_back()?), ["a", "b", "c"]);
        Ok(())
    });
}
