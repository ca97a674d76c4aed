import com.lmax.disruptor.BlockingWaitStrategy;
import com.lmax.disruptor.EventHandler;
import com.lmax.disruptor.RingBuffer;
import com.lmax.disruptor.WaitStrategy;
import com.lmax.disruptor.YieldingWaitStrategy;
import com.lmax.disruptor.dsl.Disruptor;
import com.lmax.disruptor.dsl.ProducerType;
import com.lmax.disruptor.util.DaemonThreadFactory;
import com.sun.management.OperatingSystemMXBean;
import com.typesafe.config.ConfigFactory;
import io.reactivex.rxjava3.core.Flowable;
import java.lang.management.ManagementFactory;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.function.LongUnaryOperator;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.pekko.NotUsed;
import org.apache.pekko.actor.ActorSystem;
import org.apache.pekko.stream.Attributes;
import org.apache.pekko.stream.javadsl.Broadcast;
import org.apache.pekko.stream.javadsl.Flow;
import org.apache.pekko.stream.javadsl.GraphDSL;
import org.apache.pekko.stream.javadsl.Merge;
import org.apache.pekko.stream.javadsl.Sink;
import org.apache.pekko.stream.javadsl.Source;
import reactor.core.publisher.Flux;

/** The peers' side of the stream benchmark. Arguments: library, input file, work, size of buffers. */
public final class Peers {
  private static final int ROUNDS = 5;
  private static final int GROUP = 256;
  private static long[] input;
  /** Boxed beforehand, so that no peer pays for reading the input. */
  private static Long[] boxed;
  private static List<Long[]> halves;
  private static List<Long[]> quarters;
  private static int buffer;

  /** A sum that is not boxed again for each element. */
  static final class Sum {
    long total;

    Sum add(long n) {
      total += n;
      return this;
    }
  }

  private static long map(long n) {
    return n * 3 + 1;
  }

  private static boolean keep(long n) {
    return n % 64 != 0;
  }

  private static long total(List<Long> group) {
    long total = 0;
    for (long n : group) total += n;
    return total;
  }

  private static Flowable<Long> sum(Flowable<Long> numbers) {
    return numbers.collect(Sum::new, Sum::add).map(sum -> sum.total).toFlowable();
  }

  private static long rxJava(String work) {
    Flowable<Long> all = Flowable.fromArray(boxed);
    return sum(switch (work) {
      case "fused" -> all.map(Peers::map).filter(Peers::keep);
      // Without subscribeOn, the far side of observeOn would pull, and do all the work by itself.
      case "boundary" -> all.map(Peers::map)
          .subscribeOn(io.reactivex.rxjava3.schedulers.Schedulers.single())
          .observeOn(io.reactivex.rxjava3.schedulers.Schedulers.computation(), false, buffer)
          .filter(Peers::keep);
      case "broadcast" -> {
        Flowable<Long> shared = all.publish(buffer).autoConnect(4);
        yield Flowable.merge(sum(shared), sum(shared), sum(shared), sum(shared));
      }
      case "merge" -> Flowable.merge(quarters.stream().map(Flowable::fromArray).toList());
      case "zip" -> Flowable.zip(Flowable.fromArray(halves.get(0)), Flowable.fromArray(halves.get(1)), (a, b) -> a ^ b);
      case "grouped_within" -> all.buffer(1, TimeUnit.SECONDS, GROUP).map(Peers::total);
      default -> throw new IllegalArgumentException(work);
    }).blockingSingle();
  }

  private static Flux<Long> sum(Flux<Long> numbers) {
    return numbers.collect(Sum::new, Sum::add).map(sum -> sum.total).flux();
  }

  private static long reactor(String work) {
    Flux<Long> all = Flux.fromArray(boxed);
    return sum(switch (work) {
      case "fused" -> all.map(Peers::map).filter(Peers::keep);
      case "boundary" -> all.map(Peers::map)
          .subscribeOn(reactor.core.scheduler.Schedulers.single())
          .publishOn(reactor.core.scheduler.Schedulers.parallel(), buffer)
          .filter(Peers::keep);
      case "broadcast" -> {
        Flux<Long> shared = all.publish(buffer).autoConnect(4);
        yield Flux.merge(sum(shared), sum(shared), sum(shared), sum(shared));
      }
      case "merge" -> Flux.merge(quarters.stream().map(Flux::fromArray).toList());
      case "zip" -> Flux.zip(Flux.fromArray(halves.get(0)), Flux.fromArray(halves.get(1)), (a, b) -> a ^ b);
      case "grouped_within" -> all.bufferTimeout(GROUP, Duration.ofSeconds(1)).map(Peers::total);
      default -> throw new IllegalArgumentException(work);
    }).blockLast();
  }

  private static Source<Long, NotUsed> source(Long[] numbers) {
    return Source.fromIterator(() -> Arrays.asList(numbers).iterator());
  }

  private static Flow<Long, Long, NotUsed> pekkoSum() {
    return Flow.of(Long.class).fold(new Sum(), Sum::add).map(sum -> sum.total);
  }

  private static long pekko(ActorSystem system, String work) {
    Source<Long, NotUsed> all = source(boxed);
    Source<Long, NotUsed> numbers = switch (work) {
      case "fused" -> all.map(Peers::map).filter(Peers::keep);
      case "boundary" -> all.map(Peers::map).async().filter(Peers::keep);
      case "broadcast" -> all.via(GraphDSL.create(graph -> {
        var broadcast = graph.add(Broadcast.<Long>create(4));
        var merge = graph.add(Merge.<Long>create(4));
        for (int i = 0; i < 4; i++) graph.from(broadcast).via(graph.add(pekkoSum())).toFanIn(merge);
        return org.apache.pekko.stream.FlowShape.of(broadcast.in(), merge.out());
      }));
      case "merge" -> source(quarters.get(0)).mergeAll(
          List.of(source(quarters.get(1)), source(quarters.get(2)), source(quarters.get(3))), false);
      case "zip" -> source(halves.get(0)).zipWith(source(halves.get(1)), (a, b) -> a ^ b);
      case "grouped_within" -> all.groupedWithin(GROUP, Duration.ofSeconds(1)).map(Peers::total);
      default -> throw new IllegalArgumentException(work);
    };
    return numbers.via(pekkoSum())
        .toMat(Sink.head(), (ignored, result) -> result)
        .addAttributes(Attributes.inputBuffer(buffer, buffer))
        .run(system)
        .toCompletableFuture()
        .join();
  }

  static final class Event {
    long value;
  }

  /** Padded, so that handlers on different threads share no cache line. */
  static final class Summer implements EventHandler<Event> {
    long p1, p2, p3, p4, p5, p6, p7, p8, total;
    final boolean filters;
    final CountDownLatch done;

    Summer(boolean filters, CountDownLatch done) {
      this.filters = filters;
      this.done = done;
    }

    @Override
    public void onEvent(Event event, long sequence, boolean endOfBatch) {
      if (!filters || keep(event.value)) total += event.value;
      if (sequence == input.length - 1) done.countDown();
    }
  }

  /** One producer, which claims slots in batches, as the Disruptor's own throughput tests do. */
  private static long disruptor(String work, WaitStrategy waiting) throws InterruptedException {
    boolean boundary = work.equals("boundary");
    LongUnaryOperator produce = boundary ? Peers::map : LongUnaryOperator.identity();
    int consumers = boundary ? 1 : 4;
    CountDownLatch done = new CountDownLatch(consumers);
    Summer[] summers = Stream.generate(() -> new Summer(boundary, done)).limit(consumers).toArray(Summer[]::new);
    var disruptor = new Disruptor<>(Event::new, buffer, DaemonThreadFactory.INSTANCE, ProducerType.SINGLE, waiting);
    disruptor.handleEventsWith(summers);
    RingBuffer<Event> ring = disruptor.start();
    int batch = buffer / 4;
    for (int first = 0; first < input.length; first += batch) {
      long last = ring.next(batch);
      for (int i = first; i < first + batch; i++) ring.get(i).value = produce.applyAsLong(input[i]);
      ring.publish(first, last);
    }
    done.await();
    disruptor.halt();
    return Arrays.stream(summers).mapToLong(summer -> summer.total).sum();
  }

  private static List<Long[]> split(int parts) {
    int size = boxed.length / parts;
    return IntStream.range(0, parts).mapToObj(i -> Arrays.copyOfRange(boxed, i * size, (i + 1) * size)).toList();
  }

  private static long cpuNanos() {
    return ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class).getProcessCpuTime();
  }

  /** CPU nanoseconds for each element, over at least `millis` of CPU time. */
  private static double measure(Callable<Long> run, long result, long millis) throws Exception {
    long start = cpuNanos();
    long elements = 0;
    do {
      if (run.call() != result) throw new AssertionError("the result changed between runs");
      elements += input.length;
    } while (cpuNanos() - start < millis * 1_000_000);
    return (double) (cpuNanos() - start) / elements;
  }

  public static void main(String[] arguments) throws Exception {
    var numbers = ByteBuffer.wrap(Files.readAllBytes(Path.of(arguments[1]))).asIntBuffer();
    input = IntStream.range(0, numbers.limit()).mapToLong(numbers::get).toArray();
    boxed = Arrays.stream(input).boxed().toArray(Long[]::new);
    halves = split(2);
    quarters = split(4);
    String work = arguments[2];
    buffer = Integer.parseInt(arguments[3]);
    Callable<Long> run = switch (arguments[0]) {
      case "rxjava" -> () -> rxJava(work);
      case "reactor" -> () -> reactor(work);
      case "disruptor-blocking" -> () -> disruptor(work, new BlockingWaitStrategy());
      case "disruptor-yielding" -> () -> disruptor(work, new YieldingWaitStrategy());
      case "pekko" -> {
        ActorSystem system = ActorSystem.create("bench", ConfigFactory.parseString("pekko.loglevel = OFF"));
        yield () -> pekko(system, work);
      }
      default -> throw new IllegalArgumentException(arguments[0]);
    };

    long result = run.call();
    measure(run, result, 2000);
    double[] rounds = new double[ROUNDS];
    for (int i = 0; i < ROUNDS; i++) rounds[i] = measure(run, result, 400);
    Arrays.sort(rounds);
    System.out.printf(java.util.Locale.ROOT, "%d %.2f%n", result, rounds[ROUNDS / 2]);
    System.exit(0);
  }
}
