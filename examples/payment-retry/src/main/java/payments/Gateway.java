package payments;

import java.io.IOException;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.stereotype.Component;

/**
 * Stands in for a payment provider. Like a real one, it charges once for each idempotency key. The
 * card "offline" always fails, and the card "slow" is charged but its first answer is lost.
 */
@Component
class Gateway {
  private static final Logger log = LoggerFactory.getLogger(Gateway.class);

  private final Set<String> charged = ConcurrentHashMap.newKeySet();

  void charge(String idempotencyKey, String card, long cents) throws IOException {
    if (card.equals("offline")) {
      throw new IOException("the bank is offline");
    }
    if (charged.add(idempotencyKey)) {
      log.info("{}: charged {} cents", idempotencyKey, cents);
      if (card.equals("slow")) {
        throw new IOException("the gateway timed out");
      }
    }
  }
}
