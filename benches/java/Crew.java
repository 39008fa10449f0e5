import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;

/** Threads that are dismissed together. One that fails ends the driver. */
final class Crew {
  interface Task {
    void run() throws Exception;
  }

  private final List<Thread> threads = new ArrayList<>();
  private final CountDownLatch dismissal = new CountDownLatch(1);

  void start(String name, Task task) {
    var thread = new Thread(() -> Driver.orFail(task), name);
    threads.add(thread);
    thread.start();
  }

  boolean wanted() {
    return dismissal.getCount() > 0;
  }

  void awaitDismissal() throws InterruptedException {
    dismissal.await();
  }

  /** Returns once all have ended. */
  void dismiss() throws InterruptedException {
    dismissal.countDown();
    for (Thread thread : threads) {
      thread.join();
    }
  }
}
