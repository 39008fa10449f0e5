import com.rabbitmq.client.Address;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Connection;
import com.rabbitmq.client.ConnectionFactory;
import com.rabbitmq.client.Envelope;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.function.IntConsumer;

/** RabbitMQ's quorum queues. Nodes lead them in turn, and clients connect to the leader. */
final class RabbitQueues implements Broker.Queue {
  private final Address[] nodes;
  private final String name;
  private final Settings settings;
  private final int prefetch;
  private final int window;
  private final ConnectionFactory factory = new ConnectionFactory();

  RabbitQueues(String bootstrap, String name, Settings settings) throws Exception {
    this.name = name;
    this.settings = settings;
    settings.requirePlainQueues();
    nodes = Address.parseAddresses(bootstrap);
    Settings.require(settings.replicas() <= nodes.length, "more replicas than nodes");
    int wanted = Window.fit(settings.rabbitmq().number("prefetch", 2000), settings);
    prefetch = settings.commitSync() ? 1 : wanted;
    window = settings.rabbitmq().number("window", 10_000);
    settings.rabbitmq().checkAllRead();
    // A lost connection must end the round, not stall it.
    factory.setAutomaticRecoveryEnabled(false);

    Map<String, Object> arguments =
        Map.of(
            "x-queue-type", "quorum",
            "x-quorum-initial-group-size", settings.replicas(),
            "x-queue-leader-locator", "client-local");
    forEachQueue((channel, queue) -> channel.queueDeclare(queue, true, false, false, arguments));
  }

  @Override
  public Broker.Sender sender(IntConsumer confirmed) throws Exception {
    List<Connection> connections = new ArrayList<>();
    for (int node = 0; node < Math.min(nodes.length, settings.partitions()); node++) {
      connections.add(connect(node, null));
    }
    return new RabbitSender(connections, this::queue, new Window(window, settings, confirmed));
  }

  @Override
  public void serve(Worker worker) throws Exception {
    int[] partitions = settings.queuesOf(worker.index);
    ExecutorService oneThread = Executors.newSingleThreadExecutor();
    try (var connection = connect(partitions[0] % nodes.length, oneThread)) {
      for (int partition : partitions) {
        Channel channel = connection.createChannel();
        channel.basicQos(prefetch);
        var inbox = new Subscription(worker, partition, channel);
        channel.basicConsume(
            queue(partition),
            (tag, message) -> {
              Envelope envelope = message.getEnvelope();
              inbox.deliver(envelope, message.getBody(), !envelope.isRedeliver());
            },
            tag -> Driver.fail(new IllegalStateException("the broker cancelled a consumer")));
      }
      worker.crew.awaitDismissal();
    }
    oneThread.shutdown();
  }

  /**
   * Had an acknowledgement not taken effect, its message would be back now that workers are gone.
   */
  @Override
  public void delete() throws Exception {
    forEachQueue(
        (channel, queue) -> {
          Await.zero("consumers remain on " + queue, () -> channel.consumerCount(queue));
          Await.zero("accepted records remain in " + queue, () -> channel.messageCount(queue));
          channel.queueDelete(queue);
        });
  }

  private interface Action {
    void apply(Channel atLeader, String queue) throws Exception;
  }

  private void forEachQueue(Action action) throws Exception {
    for (int node = 0; node < nodes.length; node++) {
      try (var connection = connect(node, null)) {
        Channel channel = connection.createChannel();
        for (int partition = node; partition < settings.partitions(); partition += nodes.length) {
          action.apply(channel, queue(partition));
        }
      }
    }
  }

  /** One at a time, or a crowd of workers would overflow the listen queue. */
  private synchronized Connection connect(int node, ExecutorService consumers) throws Exception {
    Connection connection = factory.newConnection(consumers, List.of(nodes[node]));
    connection.addShutdownListener(
        cause -> {
          if (!cause.isInitiatedByApplication()) {
            Driver.fail(cause);
          }
        });
    return connection;
  }

  private String queue(int partition) {
    return name + "-" + partition;
  }

  /**
   * An acknowledgement has no reply, so it counts when sent. The count cannot run ahead by more
   * than the prefetch, because the queue delivers more only once it has committed it.
   */
  private final class Subscription extends Inbox<Envelope> {
    private final Channel channel;

    Subscription(Worker worker, int partition, Channel channel) {
      super(worker, partition, prefetch / 4, settings);
      this.channel = channel;
    }

    @Override
    void release(Envelope message) throws IOException {
      channel.basicNack(message.getDeliveryTag(), false, true);
    }

    /** The last one's acknowledgement covers it. */
    @Override
    void accept(Envelope message) {}

    @Override
    void acceptLast(Envelope message, Runnable done) throws IOException {
      channel.basicAck(message.getDeliveryTag(), true);
      done.run();
    }
  }
}
