import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.locks.LockSupport;

/** The producing side of a round: what is sent, and when. */
final class Source {
  private static final Duration NAP = Duration.ofMillis(5);

  private final Settings settings;
  private final Payload payload;
  private final Books books;
  private final List<Producer> producers = new ArrayList<>();
  private final Crew crew = new Crew();

  Source(Settings settings, Payload payload, Books books, List<Broker.Sender> senders) {
    this.settings = settings;
    this.payload = payload;
    this.books = books;
    senders.forEach(sender -> producers.add(new Producer(producers.size(), sender)));
  }

  /** Returns once each partition has its first record, or its prefill, confirmed. */
  void fill() throws Exception {
    Producer producer = producers.get(0);
    // While a new partition's leader is starting, Kafka may refuse a producer's first batch and
    // take its second, which reorders them.
    producer.sendToEach(1);
    producer.sender.flush();
    for (int left = settings.prefill() - 1; left > 0; left -= settings.burst()) {
      producer.sendToEach(Math.min(left, settings.burst()));
    }
    producer.sender.flush();
  }

  void start() {
    long began = System.nanoTime();
    producers.forEach(producer -> crew.start("producer", () -> producer.run(began)));
  }

  /** Returns once all that was sent is confirmed. */
  void stop() throws InterruptedException {
    crew.dismiss();
  }

  private final class Producer {
    private final int index;
    private final Broker.Sender sender;
    private final boolean waits = settings.senders() > 0;
    private final byte[] value = new byte[settings.recordBytes()];

    Producer(int index, Broker.Sender sender) {
      this.index = index;
      this.sender = sender;
    }

    void run(long began) throws Exception {
      if (settings.rate() > 0) {
        keepPace(began);
      } else {
        topUp();
      }
      sender.flush();
      sender.close();
    }

    /** A late record bears the time at which it was due, so that a stall hides no latency. */
    private void keepPace(long began) throws Exception {
      for (long turn = index; crew.wanted(); turn += producers.size()) {
        long due = began + (long) (turn * 1e9 / settings.rate());
        for (long early; (early = due - System.nanoTime()) > 0; ) {
          LockSupport.parkNanos(early);
        }
        send((int) (turn % settings.partitions()), 1, due);
        awaitIfUnbatched();
      }
    }

    /** Tops up each partition by itself, so that a slow one never starves another's workers. */
    private void topUp() throws Exception {
      int burst = waits ? 1 : settings.burst();
      int full = 0;
      for (long turn = index; crew.wanted(); turn++) {
        int partition = (int) (turn % settings.partitions());
        if (books.backlog(partition) + burst <= settings.backlog()) {
          send(partition, burst, System.nanoTime());
          awaitIfUnbatched();
          full = 0;
        } else if (++full % settings.partitions() == 0) {
          LockSupport.parkNanos(NAP.toNanos());
        }
      }
    }

    private void awaitIfUnbatched() throws Exception {
      if (waits) {
        sender.flush();
      }
    }

    void sendToEach(int records) throws Exception {
      for (int partition = 0; partition < settings.partitions(); partition++) {
        send(partition, records, System.nanoTime());
      }
    }

    private void send(int partition, int records, long time) throws Exception {
      int first = books.send(partition, records);
      int last = first + records - 1;
      for (int position = first; position <= last; position++) {
        payload.write(value, partition, position, time);
        sender.send(partition, position, value, position == last);
      }
    }
  }
}
