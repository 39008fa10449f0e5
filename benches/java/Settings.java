import java.util.HashMap;
import java.util.Map;

/** A workload; benches/src/workload.rs defines them. */
record Settings(
    int partitions,
    int recordBytes,
    int keys,
    int workers,
    boolean commitSync,
    int backlog,
    int burst,
    Map<String, Object> producer,
    Map<String, Object> consumer,
    Map<String, Object> group) {

  /** Reads KEY=VALUE words, of which a key's last wins. */
  static Settings parse(String bootstrap, String words) {
    Map<String, String> unread = new HashMap<>();
    unread.put("producer.bootstrap.servers", bootstrap);
    unread.put("consumer.bootstrap.servers", bootstrap);
    for (String word : words.split(" ")) {
      String[] pair = word.split("=", 2);
      unread.put(pair[0], pair[1]);
    }
    var settings =
        new Settings(
            Integer.parseInt(unread.remove("partitions")),
            Integer.parseInt(unread.remove("record.bytes")),
            Integer.parseInt(unread.remove("keys")),
            Integer.parseInt(unread.remove("workers")),
            Boolean.parseBoolean(unread.remove("commit.sync")),
            Integer.parseInt(unread.remove("backlog")),
            Integer.parseInt(unread.remove("burst")),
            removeSection(unread, "producer."),
            removeSection(unread, "consumer."),
            removeSection(unread, "group."));
    if (!unread.isEmpty()) {
      throw new IllegalArgumentException("unknown settings: " + unread.keySet());
    }
    if (settings.recordBytes < Payload.MIN_BYTES || settings.burst > settings.backlog) {
      throw new IllegalArgumentException(
          "record.bytes must be at least " + Payload.MIN_BYTES + ", and burst at most backlog");
    }
    return settings;
  }

  /** Rounded up, and 0 if records have no keys. */
  int keysPerPartition() {
    return (int) Math.ceil((double) keys / partitions);
  }

  private static Map<String, Object> removeSection(Map<String, String> all, String prefix) {
    Map<String, Object> section = new HashMap<>();
    for (String key : all.keySet().stream().filter(key -> key.startsWith(prefix)).toList()) {
      section.put(key.substring(prefix.length()), all.remove(key));
    }
    return section;
  }
}
