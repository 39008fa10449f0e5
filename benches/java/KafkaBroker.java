import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.IntConsumer;
import java.util.stream.IntStream;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.admin.ListShareGroupOffsetsSpec;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.config.ConfigResource.Type;

/** Any broker that speaks Kafka's protocol: a topic, and share groups on it. */
final class KafkaBroker implements Broker {
  private static final String FLUSH_INTERVAL = "log.flush.interval.messages";

  /** With more workers than this to a partition, the last may wait minutes for its turn. */
  private static final int CROWD = 10;

  /** Describing a large group is costly. */
  private static final long DESCRIBE_PAUSE_MILLIS = 1000;

  private final String bootstrap;
  private final Admin admin;

  KafkaBroker(String bootstrap) {
    this.bootstrap = bootstrap;
    admin = Admin.create(Map.of("bootstrap.servers", bootstrap));
  }

  @Override
  public Queue create(String name, Settings settings) throws Exception {
    var groups = IntStream.range(0, settings.groups()).mapToObj(i -> name + "-" + i).toList();
    configure(Type.GROUP, groups, settings.group());
    var topic = new NewTopic(name, settings.partitions(), (short) settings.replicas());
    admin.createTopics(List.of(topic.configs(settings.topic()))).all().get();
    return new Topic(name, groups, settings);
  }

  /** Sets the default of every topic, the share groups' state among them. */
  @Override
  public void setFsync(boolean on) throws Exception {
    String interval = String.valueOf(on ? 1 : Long.MAX_VALUE);
    configure(Type.BROKER, List.of(""), Map.of(FLUSH_INTERVAL, interval));
    var brokers =
        admin.describeCluster().nodes().get().stream()
            .map(node -> new ConfigResource(Type.BROKER, node.idString()))
            .toList();
    Await.zero(
        "brokers have not taken " + FLUSH_INTERVAL,
        () ->
            admin.describeConfigs(brokers).all().get().values().stream()
                .filter(config -> !interval.equals(config.get(FLUSH_INTERVAL).value()))
                .count());
  }

  private void configure(Type type, List<String> names, Map<String, String> values)
      throws Exception {
    List<AlterConfigOp> changes =
        values.entrySet().stream()
            .map(value -> new ConfigEntry(value.getKey(), value.getValue()))
            .map(entry -> new AlterConfigOp(entry, AlterConfigOp.OpType.SET))
            .toList();
    Map<ConfigResource, Collection<AlterConfigOp>> all = new HashMap<>();
    names.forEach(name -> all.put(new ConfigResource(type, name), changes));
    admin.incrementalAlterConfigs(all).all().get();
  }

  private Map<String, Object> clientConfig(Map<String, String> own) {
    Map<String, Object> config = new HashMap<>();
    config.put("bootstrap.servers", bootstrap);
    // Nobody reads them, and a thousand clients would register theirs under one lock.
    config.put("metric.reporters", "");
    config.putAll(own);
    return config;
  }

  private final class Topic implements Queue {
    private final String name;
    private final List<String> groups;
    private final Settings settings;

    Topic(String name, List<String> groups, Settings settings) {
      this.name = name;
      this.groups = groups;
      this.settings = settings;
    }

    @Override
    public Sender sender(IntConsumer confirmed) {
      return new KafkaSender(name, clientConfig(settings.producer()), settings, confirmed);
    }

    @Override
    public void serve(Worker worker) {
      var config = clientConfig(settings.consumer());
      config.put("group.id", groups.get(worker.group));
      new KafkaWorker(worker, settings).run(name, config);
    }

    @Override
    public long absentWorkers(long unserved) throws Exception {
      long all = (long) settings.workers() * groups.size();
      if (settings.workers() <= CROWD * settings.partitions() || unserved == all) {
        return unserved;
      }
      Thread.sleep(DESCRIBE_PAUSE_MILLIS);
      return all
          - admin.describeShareGroups(groups).all().get().values().stream()
              .flatMap(group -> group.members().stream())
              .filter(member -> !member.assignment().topicPartitions().isEmpty())
              .count();
    }

    @Override
    public long unfinished() throws Exception {
      Map<String, ListShareGroupOffsetsSpec> all = new HashMap<>();
      groups.forEach(group -> all.put(group, new ListShareGroupOffsetsSpec()));
      return admin.listShareGroupOffsets(all).all().get().values().stream()
          .flatMap(partitions -> partitions.values().stream())
          .mapToLong(partition -> partition.lag().orElse(1L))
          .sum();
    }

    @Override
    public void delete() throws Exception {
      admin.deleteTopics(List.of(name)).all().get();
    }
  }
}
