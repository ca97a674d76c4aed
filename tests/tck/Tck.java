import java.util.List;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import org.reactivestreams.Processor;
import org.reactivestreams.Publisher;
import org.reactivestreams.Subscriber;
import org.reactivestreams.tck.IdentityProcessorVerification;
import org.reactivestreams.tck.PublisherVerification;
import org.reactivestreams.tck.SubscriberBlackboxVerification;
import org.reactivestreams.tck.TestEnvironment;
import org.testng.ITestResult;
import org.testng.TestListenerAdapter;
import org.testng.TestNG;

/** Runs the verifications against the relay named by the argument, and then against a broken one. */
public final class Tck {
  /** A signal that should come gets long, for loaded machines. Only a failure waits that long. */
  private static long patienceMillis = 20_000;
  private static final long SILENCE_MILLIS = 100;
  private static final long RELEASE_MILLIS = 3_000;
  private static Relay relay;

  private static TestEnvironment environment() {
    return new TestEnvironment(patienceMillis, SILENCE_MILLIS, 50L, false);
  }

  public static final class ActorPublisher extends PublisherVerification<Long> {
    public ActorPublisher() {
      super(environment(), RELEASE_MILLIS);
    }

    @Override
    public Publisher<Long> createPublisher(long elements) {
      return relay.create("publisher", elements);
    }

    @Override
    public Publisher<Long> createFailedPublisher() {
      return relay.create("failed", 0);
    }
  }

  public static final class ActorSubscriber extends SubscriberBlackboxVerification<Long> {
    public ActorSubscriber() {
      super(environment());
    }

    @Override
    public Subscriber<Long> createSubscriber() {
      return relay.create("subscriber", 0);
    }

    @Override
    public Long createElement(int element) {
      return (long) element;
    }
  }

  public static final class BroadcastProcessor extends IdentityProcessorVerification<Long> {
    private final ExecutorService upstream = Executors.newCachedThreadPool();

    public BroadcastProcessor() {
      super(environment(), RELEASE_MILLIS);
    }

    @Override
    public Processor<Long, Long> createIdentityProcessor(int bufferSize) {
      return relay.create("processor", 0);
    }

    @Override
    public Publisher<Long> createFailedPublisher() {
      Processor<Long, Long> processor = createIdentityProcessor(0);
      relay.create("failed", 0).subscribe(processor);
      return processor;
    }

    // An error follows the elements before it, so it reaches only subscribers that took them.
    @Override
    public boolean doesCoordinatedEmission() {
      return true;
    }

    @Override
    public ExecutorService publisherExecutorService() {
      return upstream;
    }

    @Override
    public Long createElement(int element) {
      return (long) element;
    }
  }

  private static TestListenerAdapter verify(Class<?> verification) {
    TestListenerAdapter results = new TestListenerAdapter();
    TestNG suite = new TestNG(false);
    suite.setVerbose(0);
    suite.setTestClasses(new Class<?>[] {verification});
    suite.addListener(results);
    suite.run();
    return results;
  }

  private static List<ITestResult> required(List<ITestResult> results) {
    return results.stream().filter(result -> result.getName().startsWith("required_")).toList();
  }

  private static boolean passes(Class<?> verification) {
    TestListenerAdapter results = verify(verification);
    int passed = required(results.getPassedTests()).size();
    List<ITestResult> skipped = required(results.getSkippedTests());
    List<ITestResult> failed = results.getFailedTests();
    System.out.printf("%s: %d required and %d other tests passed, %d failed, %d required skipped%n",
        verification.getSimpleName(), passed, results.getPassedTests().size() - passed, failed.size(), skipped.size());
    for (List<ITestResult> faults : List.of(failed, skipped)) {
      faults.forEach(fault -> System.out.println("  " + fault.getName() + ": " + fault.getThrowable()));
    }
    return passed > 0 && failed.isEmpty() && skipped.isEmpty();
  }

  public static void main(String[] arguments) throws Exception {
    relay = new Relay(List.of(arguments[0]));
    boolean passed = passes(ActorPublisher.class) & passes(ActorSubscriber.class) & passes(BroadcastProcessor.class);
    passed &= relay.rust.isAlive() && relay.lostSignals.get() == 0;
    relay.rust.destroy();

    relay = new Relay(List.of(arguments[0], "--broken"));
    patienceMillis = 2_000;
    List<String> caught = required(verify(ActorPublisher.class).getFailedTests()).stream()
        .filter(fault -> fault.getThrowable().toString().contains("produced unrequested"))
        .map(ITestResult::getName)
        .toList();
    System.out.println("A publisher that exceeds demand is caught by " + caught);
    relay.rust.destroy();
    System.exit(passed && !caught.isEmpty() ? 0 : 1);
  }
}
