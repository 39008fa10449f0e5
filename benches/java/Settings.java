import java.util.Map;
import java.util.stream.IntStream;

/** A workload; benches/src/flow/catalog.rs defines them. A system skips the others' sections. */
record Settings(
    int partitions,
    int replicas,
    int recordBytes,
    boolean text,
    int keys,
    int groups,
    int workers,
    boolean commitSync,
    int releaseEvery,
    int senders,
    int rate,
    int prefill,
    int backlog,
    int burst,
    Map<String, String> producer,
    Map<String, String> consumer,
    Map<String, String> group,
    Map<String, String> topic,
    Section rabbitmq,
    Section nats) {

  Settings {
    require(recordBytes >= Payload.HEADER, "record.bytes must be at least " + Payload.HEADER);
    require(partitions > 0 && groups > 0 && workers > 0, "a round needs partitions and workers");
    require(burst > 0 && burst <= backlog, "burst must be between 1 and backlog");
  }

  static Settings parse(String words) {
    var all = Section.parse(words);
    var settings =
        new Settings(
            all.number("partitions"),
            all.number("replicas", 3),
            all.number("record.bytes"),
            all.choice("payload", "random", "text"),
            all.number("keys", 0),
            all.number("groups", 1),
            all.number("workers"),
            all.choice("commit.sync", "false", "true"),
            all.number("release.every", 0),
            all.number("senders", 0),
            all.number("rate", 0),
            all.number("prefill", 0),
            all.number("backlog"),
            all.number("burst"),
            all.section("producer.").rest(),
            all.section("consumer.").rest(),
            all.section("group.").rest(),
            all.section("topic.").rest(),
            all.section("rabbitmq."),
            all.section("nats."));
    all.checkAllRead();
    require(settings.stride() == 0 || settings.senders <= 1, "several senders keep no order");
    return settings;
  }

  static void require(boolean condition, String otherwise) {
    if (!condition) {
      throw new IllegalArgumentException(otherwise);
    }
  }

  /** Rounded up, and 0 if records have no keys. */
  int keysPerPartition() {
    return (int) Math.ceil((double) keys / partitions);
  }

  /** How far apart the records are that must arrive in order, or 0 if none must. */
  int stride() {
    return "key".equals(group.get("bailee.ordering")) ? keysPerPartition() : 0;
  }

  /** For a system in which each worker subscribes to queues of its own choice. */
  void requirePlainQueues() {
    require(keys == 0 && groups == 1, "keys and groups need Kafka's protocol");
    require(!commitSync || workers >= partitions, "commit.sync needs a worker for each queue");
  }

  /** The queues of one worker in such a system: workers share them, or have several. */
  int[] queuesOf(int worker) {
    return IntStream.iterate(worker % partitions, p -> p < partitions, p -> p + workers).toArray();
  }
}
