import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.function.IntConsumer;

/** Bounds a sender's unconfirmed records, for a client that does not. */
final class Window {
  /** As much as the workloads give Kafka's producer for its buffer. */
  private static final int MOST_BYTES = 64 << 20;

  private static final long PATIENCE_SECONDS = 90;

  private final int size;
  private final Semaphore room;
  private final IntConsumer confirmed;

  Window(int records, Settings settings, IntConsumer confirmed) {
    this.confirmed = confirmed;
    size = fit(records, settings);
    room = new Semaphore(size);
  }

  /** Fewer than {@code records} if they are large. */
  static int fit(int records, Settings settings) {
    return Math.max(1, Math.min(records, MOST_BYTES / settings.recordBytes()));
  }

  void enter() throws InterruptedException {
    acquire(1);
  }

  void confirm(int records) {
    confirmed.accept(records);
    room.release(records);
  }

  void awaitEmpty() throws InterruptedException {
    acquire(size);
    room.release(size);
  }

  private void acquire(int records) throws InterruptedException {
    if (!room.tryAcquire(records, PATIENCE_SECONDS, TimeUnit.SECONDS)) {
      throw new IllegalStateException("the producer's records are not being confirmed");
    }
  }
}
