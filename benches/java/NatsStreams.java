import io.nats.client.Connection;
import io.nats.client.ConsumeOptions;
import io.nats.client.JetStreamManagement;
import io.nats.client.JetStreamOptions;
import io.nats.client.Message;
import io.nats.client.Nats;
import io.nats.client.Options;
import io.nats.client.PullSubscribeOptions;
import io.nats.client.api.AckPolicy;
import io.nats.client.api.ConsumerConfiguration;
import io.nats.client.api.RetentionPolicy;
import io.nats.client.api.StorageType;
import io.nats.client.api.StreamConfiguration;
import io.nats.client.impl.AckType;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.function.IntConsumer;

/** NATS work-queue streams, each with one durable pull consumer. Clients connect to the leader. */
final class NatsStreams implements Broker.Queue {
  static final Duration PATIENCE = Duration.ofSeconds(90);
  static final JetStreamOptions PATIENT =
      JetStreamOptions.builder().requestTimeout(PATIENCE).build();

  private static final String CONSUMER = "workers";
  private static final Duration POLL = Duration.ofSeconds(1);

  /** As many as the workloads let a share group lock. */
  private static final int MAX_ACK_PENDING = 10_000;

  private final String name;
  private final Settings settings;
  private final int pull;
  private final int window;
  private final Connection admin;
  private final JetStreamManagement management;
  private final List<String> streamLeaders = new ArrayList<>();
  private final List<String> consumerLeaders = new ArrayList<>();

  NatsStreams(String bootstrap, String name, Settings settings) throws Exception {
    this.name = name;
    this.settings = settings;
    settings.requirePlainQueues();
    pull = Window.fit(settings.nats().number("pull", 1000), settings);
    window = settings.nats().number("window", 10_000);
    settings.nats().checkAllRead();

    Map<String, String> addresses = new HashMap<>();
    for (String address : bootstrap.split(",")) {
      Connection probe = connect(address);
      addresses.put(probe.getServerInfo().getServerName(), address);
      probe.close();
    }
    String any = bootstrap.split(",")[0];
    admin = connect(any);
    management = admin.jetStreamManagement(PATIENT);
    for (int partition = 0; partition < settings.partitions(); partition++) {
      var stream = management.addStream(streamConfiguration(partition)).getClusterInfo();
      streamLeaders.add(stream == null ? any : addresses.getOrDefault(stream.getLeader(), any));
      var consumer =
          management.createConsumer(stream(partition), consumerConfiguration()).getClusterInfo();
      consumerLeaders.add(
          consumer == null ? any : addresses.getOrDefault(consumer.getLeader(), any));
    }
  }

  private StreamConfiguration streamConfiguration(int partition) {
    return StreamConfiguration.builder()
        .name(stream(partition))
        .subjects(stream(partition))
        .retentionPolicy(RetentionPolicy.WorkQueue)
        .storageType(StorageType.File)
        .replicas(settings.replicas())
        .build();
  }

  private ConsumerConfiguration consumerConfiguration() {
    return ConsumerConfiguration.builder()
        .durable(CONSUMER)
        .ackPolicy(AckPolicy.Explicit)
        .maxAckPending(MAX_ACK_PENDING)
        // A worker asks again before its last request is used up.
        .maxPullWaiting(Math.max(512, 8 * settings.workers()))
        .build();
  }

  @Override
  public Broker.Sender sender(IntConsumer confirmed) throws Exception {
    return new NatsSender(streamLeaders, this::stream, new Window(window, settings, confirmed));
  }

  @Override
  public void serve(Worker worker) throws Exception {
    int[] partitions = settings.queuesOf(worker.index);
    Connection connection = connect(consumerLeaders.get(partitions[0]));
    if (settings.commitSync()) {
      takeSingly(worker, partitions[0], connection);
    } else {
      var oneThread = connection.createDispatcher();
      var options = ConsumeOptions.builder().batchSize(pull).build();
      List<AutoCloseable> consumers = new ArrayList<>();
      for (int partition : partitions) {
        var inbox = new Subscription(worker, partition, connection);
        var consumer = connection.getConsumerContext(stream(partition), CONSUMER, PATIENT);
        consumers.add(consumer.consume(options, oneThread, inbox::deliver));
      }
      worker.crew.awaitDismissal();
      for (AutoCloseable consumer : consumers) {
        consumer.close();
      }
    }
    connection.close();
  }

  /** Keeps one subscription, where the client's {@code next} would make one for each message. */
  private void takeSingly(Worker worker, int partition, Connection connection) throws Exception {
    var inbox = new Subscription(worker, partition, connection);
    var binding = PullSubscribeOptions.fastBind(stream(partition), CONSUMER);
    var subscription = connection.jetStream(PATIENT).subscribe(null, binding);
    subscription.pull(1);
    while (worker.crew.wanted()) {
      Message message = subscription.nextMessage(POLL);
      if (message != null) {
        inbox.deliver(message);
        subscription.pull(1);
      }
    }
  }

  @Override
  public void delete() throws Exception {
    for (int partition = 0; partition < settings.partitions(); partition++) {
      String stream = stream(partition);
      Await.zero(
          "accepted records remain in " + stream,
          () -> management.getStreamInfo(stream).getStreamState().getMsgCount());
      management.deleteStream(stream);
    }
    admin.close();
  }

  static Connection connect(String address) throws Exception {
    return Nats.connect(
        Options.builder()
            .server(address)
            .noReconnect()
            .connectionTimeout(PATIENCE)
            // Also how long a publish may wait for its confirmation.
            .requestCleanupInterval(PATIENCE)
            // The window is the bound.
            .maxMessagesInOutgoingQueue(0)
            .build());
  }

  private String stream(int partition) {
    return name + "-" + partition;
  }

  /** A consumer takes acknowledgements in order, so the reply to a batch's last covers them all. */
  private final class Subscription extends Inbox<Message> {
    private final Connection connection;

    Subscription(Worker worker, int partition, Connection connection) {
      super(worker, partition, settings.commitSync() ? 1 : pull / 4, settings);
      this.connection = connection;
    }

    void deliver(Message message) {
      deliver(message, message.getData(), message.metaData().deliveredCount() == 1);
    }

    @Override
    void release(Message message) {
      message.nak();
    }

    @Override
    void accept(Message message) {
      message.ack();
    }

    @Override
    void acceptLast(Message message, Runnable done) throws Exception {
      if (settings.commitSync()) {
        message.ackSync(PATIENCE);
        done.run();
      } else {
        connection
            .request(message.getReplyTo(), AckType.AckAck.bytes)
            .orTimeout(PATIENCE.toSeconds(), TimeUnit.SECONDS)
            .thenRun(done)
            .exceptionally(Driver::fail);
      }
    }
  }
}
