import java.nio.ByteBuffer;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;
import java.util.function.LongSupplier;
import java.util.stream.Stream;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicIdPartition;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** One producer and a share group of workers, on a topic and a group of their own. */
final class Round {
  private static final short REPLICAS = 3;
  private static final Duration POLL = Duration.ofMillis(200);
  private static final Duration PRODUCER_NAP = Duration.ofMillis(5);
  private static final Duration LONGEST_STALL = Duration.ofSeconds(90);

  private final String name = "bench-" + UUID.randomUUID();
  private final Admin admin;
  private final Settings settings;
  private final Payload payload;
  private final List<Ledger> ledgers;
  private final AtomicInteger workersWithoutRecord;
  private final Thread producer = new Thread(this::produce, "producer");
  private final List<Thread> workers = new ArrayList<>();
  private volatile boolean producing = true;
  private volatile boolean consuming = true;

  private Round(Admin admin, Settings settings) {
    this.admin = admin;
    this.settings = settings;
    payload = new Payload(settings.recordBytes());
    boolean ordered = "key".equals(settings.group().get("bailee.ordering"));
    int stride = ordered ? settings.keysPerPartition() : 0;
    ledgers = Stream.generate(() -> new Ledger(stride)).limit(settings.partitions()).toList();
    workersWithoutRecord = new AtomicInteger(settings.workers());
  }

  /** Returns once every worker has had a record. */
  static Round start(Admin admin, Settings settings) throws Exception {
    var round = new Round(admin, settings);
    round.createTopicAndGroup();
    round.producer.start();
    for (int i = 0; i < settings.workers(); i++) {
      round.workers.add(new Thread(round::work, "worker-" + i));
    }
    round.workers.forEach(Thread::start);
    awaitZero("workers have had no record", round.workersWithoutRecord::get);
    return round;
  }

  long confirmed() {
    return ledgers.stream().mapToLong(Ledger::confirmed).sum();
  }

  /** Fails unless every record that was sent is received and confirmed as accepted. */
  void finish() throws Exception {
    producing = false;
    producer.join();
    awaitZero("records are missing", () -> ledgers.stream().mapToLong(Ledger::outstanding).sum());
    consuming = false;
    for (Thread worker : workers) {
      worker.join();
    }
    admin.deleteTopics(List.of(name)).all().get();
  }

  private void createTopicAndGroup() throws Exception {
    List<AlterConfigOp> changes = new ArrayList<>();
    for (var setting : settings.group().entrySet()) {
      var entry = new ConfigEntry(setting.getKey(), setting.getValue().toString());
      changes.add(new AlterConfigOp(entry, AlterConfigOp.OpType.SET));
    }
    var group = new ConfigResource(ConfigResource.Type.GROUP, name);
    admin.incrementalAlterConfigs(Map.of(group, changes)).all().get();
    var topic = new NewTopic(name, settings.partitions(), REPLICAS);
    admin.createTopics(List.of(topic)).all().get();
  }

  /** Tops up each partition by itself, so that a slow one never starves another's workers. */
  private void produce() {
    var bytes = new ByteArraySerializer();
    try (var client = new KafkaProducer<>(settings.producer(), bytes, bytes)) {
      // While a new partition's leader is starting, Kafka may refuse a producer's first batch and
      // take its second, which reorders them.
      for (int partition = 0; partition < ledgers.size(); partition++) {
        send(client, partition, 1);
      }
      client.flush();
      while (producing) {
        boolean allFull = true;
        for (int partition = 0; partition < ledgers.size(); partition++) {
          if (ledgers.get(partition).outstanding() + settings.burst() <= settings.backlog()) {
            send(client, partition, settings.burst());
            allFull = false;
          }
        }
        if (allFull) {
          LockSupport.parkNanos(PRODUCER_NAP.toNanos());
        }
      }
    }
  }

  private void send(KafkaProducer<byte[], byte[]> client, int partition, int records) {
    long first = ledgers.get(partition).send(records);
    for (long position = first; position < first + records; position++) {
      byte[] value = payload.at(partition, position);
      client.send(new ProducerRecord<>(name, partition, key(position), value), Driver::onSent);
    }
  }

  private byte[] key(long position) {
    int keys = settings.keysPerPartition();
    return keys == 0 ? null : ByteBuffer.allocate(Long.BYTES).putLong(position % keys).array();
  }

  /** Accepts every record implicitly: with the next poll, or at once with commitSync. */
  private void work() {
    Map<String, Object> config = new HashMap<>(settings.consumer());
    config.put("group.id", name);
    var bytes = new ByteArrayDeserializer();
    try (var client = new KafkaShareConsumer<>(config, bytes, bytes)) {
      client.setAcknowledgementCommitCallback(this::onAcknowledged);
      client.subscribe(List.of(name));
      boolean hadRecord = false;
      while (consuming) {
        var records = client.poll(POLL);
        if (records.isEmpty()) {
          continue;
        }
        for (var record : records) {
          payload.check(record);
          ledgers.get(record.partition()).receive(record.offset());
        }
        if (settings.commitSync()) {
          client.commitSync();
        }
        if (!hadRecord) {
          hadRecord = true;
          workersWithoutRecord.decrementAndGet();
        }
      }
    }
  }

  /** A refused acknowledgement leaves its records outstanding until they are delivered again. */
  private void onAcknowledged(Map<TopicIdPartition, Set<Long>> offsets, Exception error) {
    if (error != null) {
      System.err.println("an acknowledgement failed: " + error);
      return;
    }
    try {
      offsets.forEach((partition, own) -> ledgers.get(partition.partition()).confirm(own));
    } catch (RuntimeException failure) {
      // The client would only log it.
      Driver.fail(failure);
    }
  }

  /** Waits for as long as the count keeps falling. */
  private static void awaitZero(String what, LongSupplier count) throws InterruptedException {
    long lowest = Long.MAX_VALUE;
    Instant lastFell = Instant.now();
    for (long now; (now = count.getAsLong()) > 0; Thread.sleep(20)) {
      if (now < lowest) {
        lowest = now;
        lastFell = Instant.now();
      } else if (Instant.now().isAfter(lastFell.plus(LONGEST_STALL))) {
        throw new IllegalStateException(now + " " + what);
      }
    }
  }
}
