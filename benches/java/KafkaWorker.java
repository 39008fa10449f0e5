import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.BitSet;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.kafka.clients.consumer.AcknowledgeType;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.common.TopicIdPartition;
import org.apache.kafka.common.errors.InvalidRecordStateException;
import org.apache.kafka.common.serialization.ByteBufferDeserializer;

/** The stock share consumer. It acknowledges with the next poll, or at once with commitSync. */
final class KafkaWorker {
  /** A poll returns as soon as it has records; a short one would only keep idle workers busy. */
  private static final Duration POLL = Duration.ofSeconds(1);

  private record Place(int partition, long offset) {}

  private final Worker worker;
  private final Settings settings;
  private final boolean explicit;
  // The client confirms releases and acceptances alike.
  private final BitSet[] releasing;
  // One producer fills a new topic in order, so offsets are positions. Several interleave.
  private final Map<Place, Integer> displaced = new HashMap<>();
  private int[] positions = new int[0];

  KafkaWorker(Worker worker, Settings settings) {
    this.worker = worker;
    this.settings = settings;
    explicit = settings.releaseEvery() > 0;
    releasing = new BitSet[settings.partitions()];
  }

  void run(String topic, Map<String, Object> config) {
    config.put("share.acknowledgement.mode", explicit ? "explicit" : "implicit");
    if (settings.commitSync()) {
      config.putIfAbsent("share.acquire.mode", "record_limit");
      config.putIfAbsent("max.poll.records", 1);
    }
    // Unlike an array, a buffer is not copied out of the response.
    var buffers = new ByteBufferDeserializer();
    try (var client = new KafkaShareConsumer<>(config, buffers, buffers)) {
      client.setAcknowledgementCommitCallback(this::onAcknowledged);
      client.subscribe(List.of(topic));
      while (worker.crew.wanted()) {
        var records = client.poll(POLL);
        long now = System.nanoTime();
        for (var partition : records.partitions()) {
          for (var record : records.records(partition)) {
            boolean release = receive(record, now);
            if (explicit) {
              client.acknowledge(
                  record, release ? AcknowledgeType.RELEASE : AcknowledgeType.ACCEPT);
            }
          }
        }
        worker.book();
        if (settings.commitSync() && !records.isEmpty()) {
          client.commitSync();
        }
      }
    }
  }

  /** Returns whether to release the record. */
  private boolean receive(ConsumerRecord<ByteBuffer, ByteBuffer> record, long now) {
    int partition = record.partition();
    ByteBuffer value = record.value();
    boolean fresh = record.deliveryCount().orElseThrow() == 1;
    int from = value.arrayOffset() + value.position();
    int position = worker.receive(partition, value.array(), from, value.remaining(), fresh, now);
    if (position != record.offset()) {
      if (settings.senders() <= 1) {
        throw new IllegalStateException("record " + position + " is misplaced: " + record);
      }
      displaced.put(new Place(partition, record.offset()), position);
    }
    boolean release = worker.releases(position, fresh);
    if (release) {
      if (releasing[partition] == null) {
        releasing[partition] = new BitSet();
      }
      releasing[partition].set(position);
    }
    return release;
  }

  /** A refused acknowledgement leaves its records outstanding until they are delivered again. */
  private void onAcknowledged(Map<TopicIdPartition, Set<Long>> offsets, Exception error) {
    if (error != null) {
      System.err.println("an acknowledgement failed: " + error);
    }
    // The client would only log a failure.
    Driver.orFail(() -> offsets.forEach((at, own) -> settle(at.partition(), own, error)));
  }

  private void settle(int partition, Set<Long> offsets, Exception error) {
    if (positions.length < offsets.size()) {
      positions = new int[2 * offsets.size()];
    }
    BitSet released = releasing[partition];
    int count = 0;
    for (long offset : offsets) {
      int position = positionAt(partition, offset);
      if (released != null && released.get(position)) {
        released.clear(position);
      } else {
        positions[count++] = position;
      }
    }
    if (error == null) {
      worker.ledger(partition).accept(positions, count);
    } else if (!(error instanceof InvalidRecordStateException)) {
      worker.ledger(partition).doubt(positions, count);
    }
  }

  private int positionAt(int partition, long offset) {
    // Never removed, since a released record may return before its release is confirmed.
    Integer position = displaced.isEmpty() ? null : displaced.get(new Place(partition, offset));
    return position == null ? Math.toIntExact(offset) : position;
  }
}
