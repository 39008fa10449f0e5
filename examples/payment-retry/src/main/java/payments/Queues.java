package payments;

import java.util.Map;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.AlterConfigOp.OpType;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.ConsumerConfig;
import org.apache.kafka.common.config.ConfigResource;
import org.springframework.beans.factory.InitializingBean;
import org.springframework.boot.kafka.autoconfigure.KafkaConfigBuilder;
import org.springframework.boot.kafka.autoconfigure.KafkaProperties;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.kafka.config.ShareKafkaListenerContainerFactory;
import org.springframework.kafka.config.TopicBuilder;
import org.springframework.kafka.core.DefaultShareConsumerFactory;
import org.springframework.kafka.core.KafkaAdmin;
import org.springframework.kafka.listener.ContainerProperties.ShareAckMode;

/** The topics and share groups, which Spring sets up before any listener starts. */
@Configuration
class Queues {
  static final String PAYMENTS = "payments";
  static final String PAYMENTS_GROUP = "payment-retry";
  static final String DEAD_LETTERS = "dlq.payments";
  static final String DEAD_LETTERS_GROUP = "payment-review";

  @Bean
  NewTopic payments() {
    return TopicBuilder.name(PAYMENTS).partitions(3).build();
  }

  @Bean
  NewTopic deadLetters() {
    return TopicBuilder.name(DEAD_LETTERS)
        .config("errors.deadletterqueue.group.enable", "true")
        .build();
  }

  @Bean
  InitializingBean groupSettings(KafkaAdmin kafka) {
    return () -> {
      try (var admin = Admin.create(kafka.getConfigurationProperties())) {
        configure(
            admin,
            PAYMENTS_GROUP,
            Map.of(
                "share.auto.offset.reset", "earliest",
                "share.delivery.count.limit", "4",
                "errors.deadletterqueue.topic.name", DEAD_LETTERS,
                "errors.deadletterqueue.copy.record.enable", "true"));
        configure(admin, DEAD_LETTERS_GROUP, Map.of("share.auto.offset.reset", "earliest"));
      }
    };
  }

  /** Makes share listeners that accept, release or reject each record themselves. */
  @Bean
  ShareKafkaListenerContainerFactory<String, String> shareListeners(KafkaProperties kafka) {
    var config = KafkaConfigBuilder.of(kafka).consumer().build();
    // Spring Boot always sets this, and a share consumer refuses it.
    config.remove(ConsumerConfig.ISOLATION_LEVEL_CONFIG);
    var consumers = new DefaultShareConsumerFactory<String, String>(config);
    var listeners = new ShareKafkaListenerContainerFactory<>(consumers);
    listeners.getContainerProperties().setShareAckMode(ShareAckMode.MANUAL);
    return listeners;
  }

  private static void configure(Admin admin, String group, Map<String, String> settings)
      throws ExecutionException, InterruptedException {
    var changes =
        settings.entrySet().stream()
            .map(setting -> new ConfigEntry(setting.getKey(), setting.getValue()))
            .map(entry -> new AlterConfigOp(entry, OpType.SET))
            .toList();
    var resource = new ConfigResource(ConfigResource.Type.GROUP, group);
    admin.incrementalAlterConfigs(Map.of(resource, changes)).all().get();
  }
}
