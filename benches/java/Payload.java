import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.Random;
import org.apache.kafka.clients.consumer.ConsumerRecord;

/**
 * Record values that say where they belong: a partition and a position in it, then filler. One
 * idempotent producer fills a new topic, so a record's offset must equal its position.
 */
final class Payload {
  static final int MIN_BYTES = Integer.BYTES + Long.BYTES;

  private final byte[] template;

  Payload(int bytes) {
    template = new byte[bytes];
    new Random(0).nextBytes(template);
  }

  byte[] at(int partition, long position) {
    return ByteBuffer.wrap(template.clone()).putInt(partition).putLong(position).array();
  }

  void check(ConsumerRecord<byte[], byte[]> record) {
    byte[] value = record.value();
    ByteBuffer header = ByteBuffer.wrap(value);
    boolean intact =
        header.getInt() == record.partition()
            && header.getLong() == record.offset()
            && Arrays.equals(value, MIN_BYTES, value.length, template, MIN_BYTES, template.length);
    if (!intact) {
      throw new IllegalStateException("damaged or misplaced: " + record);
    }
  }
}
