import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.producer.RecordMetadata;

/**
 * Drives any broker that speaks Kafka's protocol, with the stock client. Its argument is the
 * bootstrap address; benches/src/driver.rs describes the commands on its standard input.
 */
public final class Driver {
  private final String bootstrap;
  private final Admin admin;
  private Round round;
  private Feed feed;
  private Team team;

  private Driver(String bootstrap) {
    this.bootstrap = bootstrap;
    admin = Admin.create(Map.of("bootstrap.servers", bootstrap));
  }

  public static void main(String[] args) throws Exception {
    // A round with a dead producer or worker would still yield a figure, and a wrong one.
    Thread.setDefaultUncaughtExceptionHandler((thread, error) -> fail(error));

    var driver = new Driver(args[1]);
    var commands = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = commands.readLine()) != null; ) {
      String[] words = line.split(" ", 3);
      String rest = words.length > 2 ? words[2] : "";
      System.out.println(
          switch (words[0]) {
            case "round" -> driver.tellRound(words[1], rest);
            case "feed" -> driver.tellFeed(words[1], List.of(rest.split(" ")));
            case "team" -> driver.tellTeam(words[1], rest.split(" "));
            default -> throw unknown(words[0]);
          });
    }
    System.exit(0);
  }

  private long tellRound(String verb, String rest) throws Exception {
    switch (verb) {
      case "start" -> round = Round.start(admin, Settings.parse(bootstrap, rest));
      case "count" -> {}
      case "finish" -> round.finish();
      default -> throw unknown(verb);
    }
    return round.confirmed();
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
        List<String> journal = team.disband();
        journal.add(0, String.valueOf(journal.size()));
        return String.join("\n", journal);
      }
      default -> throw unknown(verb);
    }
    return String.valueOf(team.confirmed());
  }

  private static IllegalArgumentException unknown(String word) {
    return new IllegalArgumentException("unknown command: " + word);
  }

  static void onSent(RecordMetadata metadata, Exception error) {
    if (error != null) {
      fail(error);
    }
  }

  static void fail(Throwable error) {
    error.printStackTrace();
    Runtime.getRuntime().halt(1);
  }
}
