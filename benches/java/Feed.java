import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

/** A producer on its default settings that sends the jobs it is given. */
final class Feed {
  private static final StringSerializer TEXT = new StringSerializer();

  private final KafkaProducer<String, String> client;

  Feed(String bootstrap, String topic) {
    client = new KafkaProducer<>(Map.of("bootstrap.servers", bootstrap), TEXT, TEXT);
    // So that the first job does not wait for metadata.
    client.partitionsFor(topic);
  }

  /** Each job is PARTITION,KEY,DUE,VALUE, of which the key and the due time may be empty. */
  void send(String topic, List<String> jobs) {
    for (String job : jobs) {
      String[] fields = job.split(",");
      String key = fields[1].isEmpty() ? null : fields[1];
      var record = new ProducerRecord<>(topic, Integer.valueOf(fields[0]), key, fields[3]);
      if (!fields[2].isEmpty()) {
        record.headers().add("bailee-deliver-at", TEXT.serialize(topic, fields[2]));
      }
      client.send(record, Driver::onSent);
    }
  }

  void flush() {
    client.flush();
  }

  void close() {
    client.close();
  }
}
