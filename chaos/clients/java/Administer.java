import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.common.config.ConfigResource;

/** Makes one call with the admin client and prints its result. */
final class Administer {
  private Administer() {}

  static void run(Map<String, Object> config, List<String> args) throws InterruptedException {
    try (Admin admin = Admin.create(config)) {
      switch (args.get(0)) {
        case "create-topic" -> createTopic(admin, args.get(1), Integer.parseInt(args.get(2)));
        case "list-topics" -> admin.listTopics().names().get().forEach(Client::emit);
        case "delete-topic" -> admin.deleteTopics(List.of(args.get(1))).all().get();
        case "set-group" -> setGroup(admin, args.get(1), new ConfigEntry(args.get(2), args.get(3)));
        case "describe-group" -> describeGroup(admin, args.get(1));
        default -> throw new IllegalArgumentException("unknown call " + args.get(0));
      }
    } catch (ExecutionException refusal) {
      Client.emit("failed", refusal.getCause().getClass().getSimpleName());
    }
  }

  private static void createTopic(Admin admin, String name, int partitions)
      throws ExecutionException, InterruptedException {
    var topic = new NewTopic(name, Optional.of(partitions), Optional.empty());
    admin.createTopics(List.of(topic)).all().get();
  }

  private static void setGroup(Admin admin, String group, ConfigEntry setting)
      throws ExecutionException, InterruptedException {
    var resource = new ConfigResource(ConfigResource.Type.GROUP, group);
    var change = new AlterConfigOp(setting, AlterConfigOp.OpType.SET);
    admin.incrementalAlterConfigs(Map.of(resource, List.of(change))).all().get();
  }

  private static void describeGroup(Admin admin, String group)
      throws ExecutionException, InterruptedException {
    var description = admin.describeShareGroups(List.of(group)).all().get().get(group);
    Client.emit("state", description.groupState());
    for (var member : description.members()) {
      Client.emit("member", member.clientId(), member.assignment().topicPartitions().size());
    }
  }
}
