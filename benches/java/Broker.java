import java.util.function.IntConsumer;

/** What a round needs of a system and its client. All else is the same for every system. */
interface Broker {
  /** Fails on a setting that the system cannot meet. */
  Queue create(String name, Settings settings) throws Exception;

  default void setFsync(boolean on) throws Exception {
    throw new UnsupportedOperationException("only Kafka can switch fsync while it runs");
  }

  /** A topic, or as many queues or streams as it would have partitions. */
  interface Queue {
    /** A producer of its own, which tells {@code confirmed} how many more records are safe. */
    Sender sender(IntConsumer confirmed) throws Exception;

    /** Hands records to the worker until it is dismissed. */
    void serve(Worker worker) throws Exception;

    /** How many workers cannot get records yet, given that {@code unserved} have had none. */
    default long absentWorkers(long unserved) throws Exception {
      return unserved;
    }

    /** By the system's own count. Asked only where the outcome of an acceptance is unknown. */
    default long unfinished() throws Exception {
      throw new UnsupportedOperationException("this client reports no unknown outcome");
    }

    /** Called once every record is accepted and the workers have left. */
    void delete() throws Exception;
  }

  /** Used by one thread at a time. */
  interface Sender {
    /** Does not wait for the confirmation. The caller reuses {@code value}. */
    void send(int partition, int position, byte[] value, boolean endsBurst) throws Exception;

    /** Waits until all is confirmed. */
    void flush() throws Exception;

    void close() throws Exception;
  }
}
