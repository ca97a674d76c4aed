import java.io.BufferedReader;
import java.io.IOException;
import java.io.PrintWriter;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;
import org.reactivestreams.Processor;
import org.reactivestreams.Subscriber;
import org.reactivestreams.Subscription;

/** Turns each signal into a line for relay.rs, and each line back. It keeps no elements and no demand. */
final class Relay {
  private final AtomicLong ids = new AtomicLong();
  private final Map<Long, Subscriber<? super Long>> subscribers = new ConcurrentHashMap<>();
  private final Map<Long, Subscription> subscriptions = new ConcurrentHashMap<>();
  private final Map<String, Throwable> errors = new ConcurrentHashMap<>();
  private final PrintWriter toRust;
  final Process rust;
  /** Signals whose delivery threw. Any at all fails the suite. */
  final AtomicLong lostSignals = new AtomicLong();

  Relay(List<String> command) throws IOException {
    rust = new ProcessBuilder(command).redirectError(ProcessBuilder.Redirect.INHERIT).start();
    toRust = new PrintWriter(rust.getOutputStream(), true);
    BufferedReader fromRust = rust.inputReader();
    Thread reader = new Thread(() -> fromRust.lines().forEach(this::receive));
    reader.setDaemon(true);
    reader.start();
  }

  /** Makes a publisher, subscriber or processor in Rust. */
  Remote create(String kind, long argument) {
    long id = ids.incrementAndGet();
    send(kind, id, argument);
    return new Remote(id);
  }

  private void send(String verb, long id, long argument) {
    toRust.println(verb + " " + id + " " + argument);
  }

  private void receive(String line) {
    String[] words = line.split(" ", 3);
    long id = Long.parseLong(words[1]);
    try {
      switch (words[0]) {
        case "subscribed" -> subscribers.get(id).onSubscribe(new RemoteSubscription(id));
        case "next" -> subscribers.get(id).onNext(Long.valueOf(words[2]));
        case "complete" -> subscribers.get(id).onComplete();
        case "illegal" -> subscribers.get(id).onError(new IllegalArgumentException(words[2]));
        case "error" -> subscribers.get(id).onError(errors.getOrDefault(words[2], new RuntimeException(words[2])));
        case "released" -> subscribers.remove(id);
        case "request" -> subscriptions.get(id).request(Long.parseLong(words[2]));
        case "cancel" -> subscriptions.get(id).cancel();
        default -> throw new IllegalStateException(line);
      }
    } catch (RuntimeException | AssertionError failure) {
      // One test's failure must not silence the tests after it.
      failure.printStackTrace();
      lostSignals.incrementAndGet();
    }
  }

  private final class RemoteSubscription implements Subscription {
    private final long id;

    RemoteSubscription(long id) {
      this.id = id;
    }

    // Rust's demand is unsigned, so every non-positive request arrives as zero.
    @Override
    public void request(long n) {
      send("request", id, Math.max(n, 0));
    }

    @Override
    public void cancel() {
      send("cancel", id, 0);
    }
  }

  /** Rust has no null, so the null checks are the relay's own. */
  final class Remote implements Processor<Long, Long> {
    private final long id;

    Remote(long id) {
      this.id = id;
    }

    private <T> long register(Map<Long, T> table, T value) {
      long key = ids.incrementAndGet();
      table.put(key, Objects.requireNonNull(value));
      return key;
    }

    @Override
    public void subscribe(Subscriber<? super Long> subscriber) {
      send("subscribe", id, register(subscribers, subscriber));
    }

    @Override
    public void onSubscribe(Subscription subscription) {
      send("subscribed", id, register(subscriptions, subscription));
    }

    @Override
    public void onNext(Long element) {
      send("next", id, Objects.requireNonNull(element));
    }

    @Override
    public void onError(Throwable error) {
      long key = ids.incrementAndGet();
      errors.put(Long.toString(key), Objects.requireNonNull(error));
      send("error", id, key);
    }

    @Override
    public void onComplete() {
      send("complete", id, 0);
    }
  }
}
