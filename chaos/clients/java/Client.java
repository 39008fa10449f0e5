import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;

/** Apache Kafka's Java client behind the command line that ../README.md describes. */
final class Client {
  private Client() {}

  public static void main(String[] argv) throws Exception {
    if (System.getenv("CHAOS_CLIENT_TRACE") != null) {
      System.setProperty("org.slf4j.simpleLogger.defaultLogLevel", "debug");
      System.setProperty("org.slf4j.simpleLogger.showDateTime", "true");
      System.setProperty("org.slf4j.simpleLogger.dateTimeFormat", "HH:mm:ss.SSS");
    }
    Map<String, Object> config = new HashMap<>();
    config.put("bootstrap.servers", argv[1]);
    config.put("client.id", argv[2]);
    List<String> args = List.of(argv).subList(3, argv.length);
    switch (argv[0]) {
      case "produce" -> Produce.run(config, args);
      case "consume" -> Consume.run(config, args);
      case "admin" -> Administer.run(config, args);
      default -> throw new IllegalArgumentException("unknown command " + argv[0]);
    }
  }

  static void emit(Object... fields) {
    String line = Arrays.stream(fields).map(String::valueOf).collect(Collectors.joining(" "));
    System.out.println(line.replace('\n', ' '));
  }
}
