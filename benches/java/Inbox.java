import java.util.Arrays;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;

/**
 * One worker's subscription to one queue, for a client that hands over messages singly. It gathers
 * acceptances into batches, as Kafka's client does by itself.
 */
abstract class Inbox<M> {
  private static final long LINGER_MILLIS = 50;
  private static final ScheduledExecutorService TIMER = Executors.newScheduledThreadPool(1);

  private final Worker worker;
  private final int partition;
  private final int[] positions;
  private int count;
  private M latest;
  private boolean timerIsSet;

  Inbox(Worker worker, int partition, int batch, Settings settings) {
    this.worker = worker;
    this.partition = partition;
    // One that the backlog cannot fill would always wait for the timer.
    positions = new int[Math.max(1, Math.min(batch, settings.backlog() / 4))];
  }

  abstract void release(M message) throws Exception;

  /** Called for each accepted message of a batch but the last. */
  abstract void accept(M message) throws Exception;

  /** Ends a batch, and runs {@code done} once all of it counts as accepted. */
  abstract void acceptLast(M message, Runnable done) throws Exception;

  /** The clients would only log a failure. */
  final void deliver(M message, byte[] value, boolean fresh) {
    long now = System.nanoTime();
    Driver.orFail(
        () -> {
          int position = worker.receive(partition, value, 0, value.length, fresh, now);
          worker.book();
          if (worker.releases(position, fresh)) {
            release(message);
          } else {
            hold(message, position);
          }
        });
  }

  private synchronized void hold(M message, int position) throws Exception {
    if (count > 0) {
      accept(latest);
    }
    latest = message;
    positions[count++] = position;
    if (count == positions.length) {
      endBatch();
    } else if (!timerIsSet) {
      timerIsSet = true;
      TIMER.schedule(() -> Driver.orFail(this::onTimer), LINGER_MILLIS, TimeUnit.MILLISECONDS);
    }
  }

  private synchronized void onTimer() throws Exception {
    timerIsSet = false;
    if (count > 0) {
      endBatch();
    }
  }

  private void endBatch() throws Exception {
    int[] batch = Arrays.copyOf(positions, count);
    count = 0;
    acceptLast(latest, () -> worker.ledger(partition).accept(batch, batch.length));
  }
}
