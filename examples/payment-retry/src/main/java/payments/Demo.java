package payments;

import org.springframework.boot.CommandLineRunner;
import org.springframework.context.annotation.Profile;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.stereotype.Component;

/** Sends one payment of each kind, and the first of them twice. */
@Component
@Profile("demo")
class Demo implements CommandLineRunner {
  private final KafkaTemplate<String, String> kafka;

  Demo(KafkaTemplate<String, String> kafka) {
    this.kafka = kafka;
  }

  @Override
  public void run(String... args) {
    send("order-1", "good 1200");
    send("order-1", "good 1200");
    send("order-2", "slow 3400");
    send("order-3", "offline 5600");
    send("order-4", "gibberish");
  }

  private void send(String id, String value) {
    kafka.send(Queues.PAYMENTS, id, value).join();
  }
}
