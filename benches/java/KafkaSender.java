import java.nio.ByteBuffer;
import java.util.Map;
import java.util.function.IntConsumer;
import org.apache.kafka.clients.producer.Callback;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** The stock producer. It copies a value into a batch before {@code send} returns. */
final class KafkaSender implements Broker.Sender {
  private final String topic;
  private final int keys;
  private final IntConsumer confirmed;
  private final KafkaProducer<byte[], byte[]> client;
  private int burst;

  KafkaSender(String topic, Map<String, Object> config, Settings settings, IntConsumer confirmed) {
    this.topic = topic;
    this.confirmed = confirmed;
    keys = settings.keysPerPartition();
    client = new KafkaProducer<>(config, new ByteArraySerializer(), new ByteArraySerializer());
  }

  @Override
  public void send(int partition, int position, byte[] value, boolean endsBurst) {
    byte[] key = keys == 0 ? null : ByteBuffer.allocate(8).putLong(position % keys).array();
    burst++;
    Callback callback = endsBurst ? countBurst() : Driver::onSent;
    client.send(new ProducerRecord<>(topic, partition, key, value), callback);
  }

  /** A partition's records are confirmed in order, so the last of a burst stands for all. */
  private Callback countBurst() {
    int records = burst;
    burst = 0;
    return (metadata, error) -> {
      Driver.onSent(metadata, error);
      confirmed.accept(records);
    };
  }

  @Override
  public void flush() {
    client.flush();
  }

  @Override
  public void close() {
    client.close();
  }
}
