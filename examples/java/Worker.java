import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.AcknowledgeType;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.common.serialization.StringDeserializer;

/** Takes jobs from the topic "jobs", as one of any number of workers. */
public class Worker {
  public static void main(String[] args) {
    Map<String, Object> config =
        Map.of(
            "bootstrap.servers", System.getenv().getOrDefault("BROKERS", "localhost:9092"),
            "group.id", "workers",
            "share.acknowledgement.mode", "explicit");
    var text = new StringDeserializer();
    try (var consumer = new KafkaShareConsumer<>(config, text, text)) {
      consumer.subscribe(List.of("jobs"));
      while (true) {
        for (var job : consumer.poll(Duration.ofSeconds(1))) {
          System.out.println(job.value() + ", delivery " + job.deliveryCount().orElseThrow());
          // RELEASE retries it instead, and REJECT makes it a dead letter.
          consumer.acknowledge(job, AcknowledgeType.ACCEPT);
        }
      }
    }
  }
}
