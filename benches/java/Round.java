import java.util.ArrayList;
import java.util.List;
import java.util.UUID;

/** A flow of records from producers to workers, through a queue of its own. */
final class Round {
  // A crowd that joins all at once, or beside a flow, starves the brokers until requests time out.
  private static final int HIRED_AT_ONCE = 100;
  private static final long HIRING_PAUSE_MILLIS = 25;

  final Settings settings;
  final Payload payload;
  final Books books;
  final Latencies latencies = new Latencies();
  final Confirmations confirmations = new Confirmations();
  final Crew crew = new Crew();

  private final Broker.Queue queue;
  private final Source source;
  private final List<Worker> workers = new ArrayList<>();

  /** Opens at once, unless there is a prefill. */
  Round(Broker broker, Settings settings) throws Exception {
    this.settings = settings;
    payload = new Payload(settings);
    books = new Books(settings);
    queue = broker.create("bench-" + UUID.randomUUID(), settings);
    List<Broker.Sender> senders = new ArrayList<>();
    do {
      senders.add(queue.sender(confirmations::add));
    } while (senders.size() < settings.senders());
    source = new Source(settings, payload, books, senders);
    source.fill();
    if (settings.prefill() == 0) {
      open();
      Await.zero("workers have had no record", () -> queue.absentWorkers(unservedWorkers()));
    }
  }

  /** Does not wait for the workers: they might drain the prefill before the last has joined. */
  void open() throws InterruptedException {
    Settings.require(workers.isEmpty(), "the round is open");
    for (int group = 0; group < settings.groups(); group++) {
      for (int index = 0; index < settings.workers(); index++) {
        var worker = new Worker(group, index, this);
        workers.add(worker);
        crew.start("worker", () -> queue.serve(worker));
        Thread.sleep(workers.size() < HIRED_AT_ONCE ? 0 : HIRING_PAUSE_MILLIS);
      }
    }
    source.start();
  }

  void mark() {
    latencies.forget();
    confirmations.forgetGaps();
  }

  /** Fails unless every record that was sent is confirmed, received and accepted by each group. */
  void drain() throws Exception {
    Settings.require(!workers.isEmpty(), "the round is not open");
    source.stop();
    Await.zero("records are not confirmed", () -> books.sent() - confirmations.records());
    Await.zero("records are missing", books::outstanding);
    if (books.hasDoubts()) {
      Await.zero("records whose acceptance failed are unfinished", queue::unfinished);
    }
  }

  void finish() throws Exception {
    crew.dismiss();
    queue.delete();
  }

  private long unservedWorkers() {
    return workers.stream().filter(worker -> !worker.served()).count();
  }
}
