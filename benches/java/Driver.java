import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import org.apache.kafka.clients.admin.Admin;

/**
 * Drives any broker that speaks Kafka's protocol, with the stock client. Its argument is the
 * bootstrap address; benches/src/driver.rs describes the commands on its standard input.
 */
public final class Driver {
  private Driver() {}

  public static void main(String[] args) throws Exception {
    // A round with a dead producer or worker would still yield a figure, and a wrong one.
    Thread.setDefaultUncaughtExceptionHandler((thread, error) -> fail(error));

    String bootstrap = args[0];
    Admin admin = Admin.create(Map.of("bootstrap.servers", bootstrap));
    var commands = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    Round round = null;
    for (String line; (line = commands.readLine()) != null; ) {
      String[] words = line.split(" ", 2);
      switch (words[0]) {
        case "start" -> round = Round.start(admin, Settings.parse(bootstrap, words[1]));
        case "count" -> {}
        case "finish" -> round.finish();
        default -> throw new IllegalArgumentException("unknown command: " + line);
      }
      System.out.println(round.confirmed());
    }
    System.exit(0);
  }

  static void fail(Throwable error) {
    error.printStackTrace();
    Runtime.getRuntime().halt(1);
  }
}
