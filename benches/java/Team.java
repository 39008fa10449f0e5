import java.time.Duration;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.LongAdder;
import org.apache.kafka.clients.consumer.AcknowledgeType;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.common.TopicIdPartition;
import org.apache.kafka.common.serialization.StringDeserializer;

/**
 * Workers on default settings that do what each job's value says, and keep a journal of it.
 * benches/src/jobs defines the commands, the values and the journal's lines.
 */
final class Team {
  private static final Duration POLL = Duration.ofMillis(200);

  private final String topic;
  private final Map<String, Object> config;
  private final boolean explicit;
  private final long pollMillis;
  private final List<Worker> workers = new ArrayList<>();
  private final Set<Place> confirmed = ConcurrentHashMap.newKeySet();
  private final CountDownLatch hurry = new CountDownLatch(1);
  private final LongAdder refusals = new LongAdder();
  private volatile boolean failing;

  private record Place(int partition, long offset) {}

  /** Becomes text only when the measurement is over. */
  private record Run(
      ConsumerRecord<String, String> job, long began, long ended, boolean accepted) {}

  Team(String bootstrap, String topic, String group, String mode, long pollMillis) {
    this.topic = topic;
    this.pollMillis = pollMillis;
    explicit = mode.equals("explicit");
    config =
        Map.of(
            "bootstrap.servers", bootstrap, "group.id", group, "share.acknowledgement.mode", mode);
  }

  void hire(int count, int slowness) {
    for (int i = 0; i < count; i++) {
      var worker = new Worker(slowness);
      workers.add(worker);
      worker.start();
    }
  }

  /** Those who have served longest finish what they hold, and leave. */
  void dismiss(int count) {
    workers.stream().filter(each -> each.wanted).limit(count).forEach(each -> each.wanted = false);
  }

  void setFailing(boolean failing) {
    this.failing = failing;
  }

  void hurry() {
    hurry.countDown();
  }

  long confirmed() {
    return confirmed.size();
  }

  long refusals() {
    return refusals.sum();
  }

  List<String> disband() throws InterruptedException {
    dismiss(workers.size());
    List<String> journal = new ArrayList<>();
    for (Worker worker : workers) {
      worker.join();
      worker.writeTo(journal);
    }
    return journal;
  }

  private static long now() {
    return ChronoUnit.MICROS.between(Instant.EPOCH, Instant.now());
  }

  private void spend(long millis) throws InterruptedException {
    if (millis > 0) {
      hurry.await(millis, TimeUnit.MILLISECONDS);
    }
  }

  private final class Worker extends Thread {
    private final int slowness;
    private final long hired = now();
    private final List<Run> runs = new ArrayList<>();
    // The client confirms releases and acceptances alike.
    private final Set<Place> accepting = new HashSet<>();
    private volatile boolean wanted = true;
    private long left;

    Worker(int slowness) {
      this.slowness = slowness;
    }

    @Override
    public void run() {
      var text = new StringDeserializer();
      try (var client = new KafkaShareConsumer<>(config, text, text)) {
        client.setAcknowledgementCommitCallback(this::onAcknowledged);
        client.subscribe(List.of(topic));
        while (wanted) {
          var jobs = client.poll(POLL);
          spend(jobs.isEmpty() ? 0 : pollMillis);
          for (var job : jobs) {
            AcknowledgeType verdict = work(job);
            if (explicit) {
              client.acknowledge(job, verdict);
            }
          }
        }
        left = now();
        client.commitSync();
      } catch (InterruptedException error) {
        Driver.fail(error);
      }
    }

    private AcknowledgeType work(ConsumerRecord<String, String> job) throws InterruptedException {
      long began = now();
      String[] fields = job.value().split(":");
      boolean refused = failing;
      if (refused) {
        refusals.increment();
      } else {
        spend(Long.parseLong(fields[1]) * slowness);
      }
      boolean accepted = !refused && job.deliveryCount().orElseThrow() > Long.parseLong(fields[2]);
      runs.add(new Run(job, began, now(), accepted));
      if (accepted) {
        accepting.add(new Place(job.partition(), job.offset()));
      }
      return accepted ? AcknowledgeType.ACCEPT : AcknowledgeType.RELEASE;
    }

    private void onAcknowledged(Map<TopicIdPartition, Set<Long>> offsets, Exception error) {
      if (error != null) {
        System.err.println("an acknowledgement failed: " + error);
      }
      for (var partition : offsets.entrySet()) {
        for (long offset : partition.getValue()) {
          var place = new Place(partition.getKey().partition(), offset);
          if (accepting.remove(place) && error == null) {
            confirmed.add(place);
          }
        }
      }
    }

    private void writeTo(List<String> journal) {
      journal.add("stint " + slowness + " " + hired + " " + left);
      for (Run run : runs) {
        var job = run.job;
        String place = job.partition() + " " + job.offset();
        String times = job.timestamp() * 1000 + " " + run.began + " " + run.ended;
        journal.add(
            "run " + slowness + " " + place + " " + times + " " + run.accepted + " " + job.value());
      }
    }
  }
}
