package payments;

import java.nio.charset.StandardCharsets;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.support.ShareAcknowledgment;
import org.springframework.stereotype.Component;

/** Reports the payments that were rejected or ran out of deliveries. */
@Component
class DeadLetterListener {
  private static final Logger log = LoggerFactory.getLogger(DeadLetterListener.class);

  @KafkaListener(
      topics = Queues.DEAD_LETTERS,
      groupId = Queues.DEAD_LETTERS_GROUP,
      containerFactory = "shareListeners")
  void onDeadLetter(ConsumerRecord<String, String> letter, ShareAcknowledgment verdict) {
    log.warn(
        "{}: dead letter '{}' from {}-{}@{} in {} after delivery {}: {}",
        letter.key(),
        letter.value(),
        header(letter, "topic"),
        header(letter, "partition"),
        header(letter, "offset"),
        header(letter, "group"),
        header(letter, "delivery.count"),
        header(letter, "message"));
    verdict.acknowledge();
  }

  private static String header(ConsumerRecord<String, String> letter, String name) {
    var header = letter.headers().lastHeader("__dlq.errors." + name);
    return new String(header.value(), StandardCharsets.UTF_8);
  }
}
