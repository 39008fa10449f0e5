import io.nats.client.Connection;
import io.nats.client.JetStream;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.IntFunction;

/** Publishes asynchronously, on one connection to each leader. */
final class NatsSender implements Broker.Sender {
  private record Route(JetStream leader, String subject) {}

  private final Map<String, Connection> connections = new HashMap<>();
  private final List<Route> routes = new ArrayList<>();
  private final Window window;

  NatsSender(List<String> leaders, IntFunction<String> subjects, Window window) throws Exception {
    this.window = window;
    for (String leader : leaders) {
      if (!connections.containsKey(leader)) {
        connections.put(leader, NatsStreams.connect(leader));
      }
      JetStream client = connections.get(leader).jetStream(NatsStreams.PATIENT);
      routes.add(new Route(client, subjects.apply(routes.size())));
    }
  }

  @Override
  public void send(int partition, int position, byte[] value, boolean endsBurst) throws Exception {
    Route route = routes.get(partition);
    window.enter();
    // The client keeps the array until its own thread has written it.
    route
        .leader
        .publishAsync(route.subject, value.clone())
        .thenRun(() -> window.confirm(1))
        .exceptionally(Driver::fail);
  }

  @Override
  public void flush() throws InterruptedException {
    window.awaitEmpty();
  }

  @Override
  public void close() throws InterruptedException {
    for (Connection connection : connections.values()) {
      connection.close();
    }
  }
}
