import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Connection;
import com.rabbitmq.client.MessageProperties;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.NavigableSet;
import java.util.concurrent.ConcurrentSkipListSet;
import java.util.function.IntFunction;

/** Publishes persistent messages with asynchronous confirms, on one channel to each leader. */
final class RabbitSender implements Broker.Sender {
  private record Link(Channel channel, NavigableSet<Long> unconfirmed) {}

  private final List<Link> links = new ArrayList<>();
  private final IntFunction<String> queues;
  private final Window window;

  RabbitSender(List<Connection> leaders, IntFunction<String> queues, Window window)
      throws IOException {
    this.queues = queues;
    this.window = window;
    for (Connection leader : leaders) {
      var link = new Link(leader.createChannel(), new ConcurrentSkipListSet<>());
      link.channel.confirmSelect();
      link.channel.addConfirmListener(
          (tag, multiple) -> confirm(link.unconfirmed.subSet(multiple ? 0 : tag, true, tag, true)),
          (tag, multiple) -> Driver.fail(new IllegalStateException("a message was refused")));
      links.add(link);
    }
  }

  @Override
  public void send(int partition, int position, byte[] value, boolean endsBurst) throws Exception {
    Link link = links.get(partition % links.size());
    window.enter();
    link.unconfirmed.add(link.channel.getNextPublishSeqNo());
    var persistent = MessageProperties.MINIMAL_PERSISTENT_BASIC;
    link.channel.basicPublish("", queues.apply(partition), persistent, value);
  }

  private void confirm(NavigableSet<Long> tags) {
    int records = tags.size();
    tags.clear();
    window.confirm(records);
  }

  @Override
  public void flush() throws InterruptedException {
    window.awaitEmpty();
  }

  @Override
  public void close() throws IOException {
    for (Link link : links) {
      link.channel.getConnection().close();
    }
  }
}
