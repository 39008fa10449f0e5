import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.Random;

/**
 * Record values that say where they belong: a partition, a position in it and a send time, then the
 * stretch of a pool that these name. The pool is longer than a batch, so no batch repeats itself.
 */
final class Payload {
  static final int HEADER = 16;

  private static final int POSITION = 4;
  private static final int SENT = 8;
  private static final int POOL = 1 << 21;
  private static final int PARTITION_STEP = 104_729;
  private static final VarHandle INT =
      MethodHandles.byteArrayViewVarHandle(int[].class, ByteOrder.LITTLE_ENDIAN);
  private static final VarHandle LONG =
      MethodHandles.byteArrayViewVarHandle(long[].class, ByteOrder.LITTLE_ENDIAN);

  private static final String[] STATES = {"created", "paid", "packed", "shipped", "returned"};
  private static final String[] CITIES = {"Lisbon", "Osaka", "Denver", "Nairobi", "Perth", "Lima"};

  private final int filler;
  private final byte[] pool;

  Payload(Settings settings) {
    filler = settings.recordBytes() - HEADER;
    pool = settings.text() ? text(POOL + filler) : noise(POOL + filler);
  }

  void write(byte[] value, int partition, int position, long sent) {
    INT.set(value, 0, partition);
    INT.set(value, POSITION, position);
    LONG.set(value, SENT, sent);
    System.arraycopy(pool, stretch(partition, position), value, HEADER, filler);
  }

  /** Returns the position of the value at {@code from}, and fails unless it is intact. */
  int check(int partition, byte[] bytes, int from, int length) {
    if (length == HEADER + filler && (int) INT.get(bytes, from) == partition) {
      int position = (int) INT.get(bytes, from + POSITION);
      int stretch = stretch(partition, position);
      if (Arrays.equals(bytes, from + HEADER, from + length, pool, stretch, stretch + filler)) {
        return position;
      }
    }
    throw new IllegalStateException("a damaged or misplaced record in partition " + partition);
  }

  static long sent(byte[] bytes, int from) {
    return (long) LONG.get(bytes, from + SENT);
  }

  private int stretch(int partition, int position) {
    return (partition * PARTITION_STEP + position * filler) & (POOL - 1);
  }

  private static byte[] noise(int length) {
    byte[] noise = new byte[length];
    new Random(0).nextBytes(noise);
    return noise;
  }

  private static byte[] text(int length) {
    var random = new Random(0);
    var text = new StringBuilder();
    while (text.length() < length) {
      text.append("{\"order\":\"").append(Long.toHexString(random.nextLong()));
      text.append("\",\"trace\":\"").append(Long.toHexString(random.nextLong()));
      text.append("\",\"customer\":").append(random.nextInt(100_000));
      text.append(",\"state\":\"").append(STATES[random.nextInt(STATES.length)]);
      text.append("\",\"address\":{\"city\":\"").append(CITIES[random.nextInt(CITIES.length)]);
      text.append("\",\"verified\":").append(random.nextBoolean());
      text.append("},\"quantity\":").append(1 + random.nextInt(5));
      text.append(",\"price\":{\"currency\":\"EUR\",\"cents\":").append(random.nextInt(20_000));
      text.append("},\"channel\":\"web\",\"schema\":\"orders.v2\"}");
    }
    return text.toString().getBytes(StandardCharsets.US_ASCII);
  }
}
