import java.time.Duration;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Scanner;
import java.util.Set;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import org.apache.kafka.clients.consumer.AcknowledgeType;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.common.TopicIdPartition;
import org.apache.kafka.common.serialization.StringDeserializer;

/** Reports each delivery and, unless in implicit mode, waits for a verdict on standard input. */
final class Consume {
  private static final String END = "";

  private Consume() {}

  static void run(Map<String, Object> config, List<String> args) throws InterruptedException {
    boolean explicit = args.get(2).equals("explicit");
    boolean sync = args.get(3).equals("sync");
    config.put("group.id", args.get(1));
    config.put("share.acknowledgement.mode", explicit ? "explicit" : "implicit");
    for (String option : args.subList(4, args.size())) {
      String[] setting = option.split("=", 2);
      if (setting.length == 2) {
        config.put(setting[0], setting[1]);
      } else {
        config.put("share.acquire.mode", "record_limit");
        config.put("max.poll.records", option);
      }
    }
    BlockingQueue<String> verdicts = readVerdicts();
    try (var consumer =
        new KafkaShareConsumer<>(config, new StringDeserializer(), new StringDeserializer())) {
      consumer.setAcknowledgementCommitCallback(Consume::reportCommit);
      consumer.subscribe(List.of(args.get(0)));
      while (!END.equals(verdicts.peek())) {
        var records = consumer.poll(Duration.ofMillis(200));
        if (records.isEmpty()) {
          continue;
        }
        Client.emit("polled", records.count());
        for (var record : records) {
          short count = record.deliveryCount().orElseThrow();
          Client.emit("delivered", record.partition(), record.offset(), count, record.value());
          String verdict = args.get(2).equals("implicit") ? "accept" : verdicts.take();
          if (verdict.equals(END)) {
            return;
          }
          if (explicit) {
            consumer.acknowledge(record, AcknowledgeType.valueOf(verdict.toUpperCase(Locale.ROOT)));
          }
        }
        if (sync) {
          consumer.commitSync();
        } else {
          consumer.commitAsync();
        }
      }
    }
  }

  private static void reportCommit(Map<TopicIdPartition, Set<Long>> offsets, Exception error) {
    if (error == null) {
      offsets.keySet().forEach(partition -> Client.emit("committed", partition.partition()));
    } else {
      Client.emit("failed", error);
    }
  }

  private static BlockingQueue<String> readVerdicts() {
    var verdicts = new LinkedBlockingQueue<String>();
    var reader =
        new Thread(
            () -> {
              new Scanner(System.in).forEachRemaining(verdicts::add);
              verdicts.add(END);
            });
    reader.setDaemon(true);
    reader.start();
    return verdicts;
  }
}
