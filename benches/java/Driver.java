import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.List;
import org.apache.kafka.clients.producer.RecordMetadata;

/**
 * Drives a system with its stock Java client. Its arguments are {@code kafka}, {@code rabbitmq} or
 * {@code nats}, and the nodes' addresses; benches/src/driver.rs describes the commands on its
 * standard input.
 */
public final class Driver {
  private final String bootstrap;
  private final Broker broker;
  private Round round;
  private Feed feed;
  private Team team;

  private Driver(String kind, String bootstrap) {
    this.bootstrap = bootstrap;
    broker =
        switch (kind) {
          case "kafka" -> new KafkaBroker(bootstrap);
          case "rabbitmq" -> (name, settings) -> new RabbitQueues(bootstrap, name, settings);
          case "nats" -> (name, settings) -> new NatsStreams(bootstrap, name, settings);
          default -> throw new IllegalArgumentException("unknown system: " + kind);
        };
  }

  public static void main(String[] args) throws Exception {
    // A round with a dead producer or worker would still yield a figure, and a wrong one.
    Thread.setDefaultUncaughtExceptionHandler((thread, error) -> fail(error));

    var driver = new Driver(args[0], args[1]);
    var commands = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = commands.readLine()) != null; ) {
      String[] words = line.split(" ", 3);
      String rest = words.length > 2 ? words[2] : "";
      System.out.println(
          switch (words[0]) {
            case "round" -> driver.tellRound(words[1], rest);
            case "fsync" -> driver.setFsync(words[1]);
            case "feed" -> driver.tellFeed(words[1], List.of(rest.split(" ")));
            case "team" -> driver.tellTeam(words[1], rest.split(" "));
            default -> throw unknown(words[0]);
          });
    }
    System.exit(0);
  }

  private Object tellRound(String verb, String rest) throws Exception {
    switch (verb) {
      case "start" -> round = new Round(broker, Settings.parse(rest));
      case "open" -> round.open();
      case "mark" -> round.mark();
      case "count" -> {}
      case "drain" -> round.drain();
      case "finish" -> round.finish();
      case "produced" -> {
        return round.confirmations.records();
      }
      case "gap" -> {
        return round.confirmations.longestGapMicros();
      }
      case "latencies" -> {
        return counted(round.latencies.percentiles());
      }
      default -> throw unknown(verb);
    }
    return round.books.accepted();
  }

  private long setFsync(String state) throws Exception {
    switch (state) {
      case "on" -> broker.setFsync(true);
      case "off" -> broker.setFsync(false);
      default -> throw unknown(state);
    }
    return 0;
  }

  private long tellFeed(String verb, List<String> args) {
    switch (verb) {
      case "open" -> feed = new Feed(bootstrap, args.get(0));
      case "send" -> feed.send(args.get(0), args.subList(1, args.size()));
      case "flush" -> feed.flush();
      case "close" -> feed.close();
      default -> throw unknown(verb);
    }
    return 0;
  }

  private String tellTeam(String verb, String[] args) throws InterruptedException {
    switch (verb) {
      case "form" -> team = new Team(bootstrap, args[0], args[1], args[2], Long.parseLong(args[3]));
      case "hire" -> team.hire(Integer.parseInt(args[0]), Integer.parseInt(args[1]));
      case "dismiss" -> team.dismiss(Integer.parseInt(args[0]));
      case "failing" -> team.setFailing(Boolean.parseBoolean(args[0]));
      case "hurry" -> team.hurry();
      case "count" -> {}
      case "refusals" -> {
        return String.valueOf(team.refusals());
      }
      case "disband" -> {
        return counted(team.disband());
      }
      default -> throw unknown(verb);
    }
    return String.valueOf(team.confirmed());
  }

  /** An answer of several lines begins with their number. */
  private static String counted(List<?> lines) {
    var answer = new StringBuilder().append(lines.size());
    lines.forEach(line -> answer.append('\n').append(line));
    return answer.toString();
  }

  private static IllegalArgumentException unknown(String word) {
    return new IllegalArgumentException("unknown command: " + word);
  }

  static void onSent(RecordMetadata metadata, Exception error) {
    if (error != null) {
      fail(error);
    }
  }

  static void orFail(Crew.Task task) {
    try {
      task.run();
    } catch (Exception error) {
      fail(error);
    }
  }

  /** Never returns, so it fits where a value is wanted. */
  static synchronized <T> T fail(Throwable error) {
    error.printStackTrace();
    Runtime.getRuntime().halt(1);
    throw new AssertionError(error);
  }
}
