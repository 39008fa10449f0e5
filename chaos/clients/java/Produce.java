import java.util.List;
import java.util.Map;
import java.util.Scanner;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

/** Sends each line of standard input as a record. With partition -1, it is its own key. */
final class Produce {
  private Produce() {}

  static void run(Map<String, Object> config, List<String> args) {
    String topic = args.get(0);
    config.put("acks", args.get(1));
    config.put("enable.idempotence", args.get(1).equals("all"));
    config.put("compression.type", args.get(2));
    try (var producer =
            new KafkaProducer<>(config, new StringSerializer(), new StringSerializer());
        var input = new Scanner(System.in)) {
      while (input.hasNext()) {
        int partition = input.nextInt();
        String value = input.next();
        producer.send(
            partition < 0
                ? new ProducerRecord<>(topic, value, value)
                : new ProducerRecord<>(topic, partition, null, value),
            (stored, error) -> {
              if (error == null) {
                Client.emit("produced", stored.partition(), stored.offset(), value);
              } else {
                Client.emit("failed", error);
              }
            });
      }
    }
  }
}
