package payments;

import java.io.IOException;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.support.ShareAcknowledgment;
import org.springframework.stereotype.Component;

/** Charges each payment, and tells the broker what became of it. */
@Component
class PaymentListener {
  private static final Logger log = LoggerFactory.getLogger(PaymentListener.class);

  private final Gateway gateway;

  PaymentListener(Gateway gateway) {
    this.gateway = gateway;
  }

  @KafkaListener(
      topics = Queues.PAYMENTS,
      groupId = Queues.PAYMENTS_GROUP,
      containerFactory = "shareListeners",
      concurrency = "2")
  void onPayment(ConsumerRecord<String, String> record, ShareAcknowledgment verdict) {
    short delivery = record.deliveryCount().orElseThrow();
    try {
      var payment = Payment.parse(record.key(), record.value());
      // A payment may come again after it was charged. Its id makes the second charge a no-op.
      gateway.charge(payment.id(), payment.card(), payment.cents());
      log.info("{}: accepted on delivery {}", record.key(), delivery);
      verdict.acknowledge();
    } catch (IOException passing) {
      // The broker delivers it again, or makes it a dead letter at the group's delivery limit.
      log.warn("{}: released on delivery {}: {}", record.key(), delivery, passing.getMessage());
      verdict.release();
    } catch (IllegalArgumentException poison) {
      log.warn("{}: rejected on delivery {}: {}", record.key(), delivery, poison.getMessage());
      verdict.reject();
    }
  }
}
