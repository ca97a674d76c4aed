import com.sun.management.OperatingSystemMXBean;
import io.reactivex.rxjava3.core.Flowable;
import java.lang.management.ManagementFactory;
import java.util.Arrays;
import java.util.Locale;
import java.util.concurrent.CountDownLatch;
import java.util.stream.IntStream;
import org.apache.edgent.analytics.math3.Aggregations;
import org.apache.edgent.analytics.math3.stat.Statistic2;
import org.apache.edgent.execution.Job;
import org.apache.edgent.providers.direct.DirectProvider;
import reactor.core.publisher.Flux;

/** The peers' side of the analytics benchmark: `Peers CONTENDER N RECORDS`. See measure.rs for the output. */
public class Peers {
  static final int KEYS = 16;

  record Reading(int key, double value) {}

  record Summary(int key, double mean, double max) {}

  static Reading reading(int index) {
    int hash = index * 0x9E3779B1;
    int swing = Math.abs(((index >>> 8) & 2047) - 1024);
    return new Reading(hash >>> 28, 15 + (swing + ((hash >>> 8) & 127)) / 64.0);
  }

  /** No peer has a deadband per key, so they all get this one, which also adds up what passes. */
  static final class Deadband {
    final boolean[] calm = new boolean[KEYS];
    long count;
    double means, maxima;

    boolean passes(Summary summary) {
      boolean wasCalm = calm[summary.key];
      calm[summary.key] = summary.mean >= 17.5003 && summary.mean <= 30.5003;
      return !(wasCalm && calm[summary.key]);
    }

    void add(Summary summary) {
      count++;
      means += summary.mean;
      maxima += summary.max;
    }
  }

  /** Reactor and RxJava have no incremental window, so they get a running sum and a queue of maxima. */
  static final class Window {
    final int size, mask;
    final double[] values;
    final int[] peaks;
    int next, head, tail;
    double sum;

    Window(int size) {
      this.size = size;
      mask = Integer.highestOneBit(size) * 2 - 1;
      values = new double[mask + 1];
      peaks = new int[mask + 1];
    }

    Summary add(Reading reading) {
      if (next >= size) sum -= values[(next - size) & mask];
      sum += values[next & mask] = reading.value;
      if (head < tail && peaks[head & mask] == next - size) head++;
      while (head < tail && values[peaks[(tail - 1) & mask] & mask] <= reading.value) tail--;
      peaks[tail++ & mask] = next++;
      return new Summary(reading.key, sum / Math.min(next, size), values[peaks[head & mask] & mask]);
    }
  }

  static void edgent(int last, int records, Deadband band) throws Exception {
    var provider = new DirectProvider();
    var topology = provider.newTopology();
    var done = new CountDownLatch(1);
    Iterable<Reading> readings = () -> new java.util.Iterator<>() {
      int index;

      public boolean hasNext() {
        if (index == records) done.countDown();
        return index < records;
      }

      public Reading next() {
        return reading(index++);
      }
    };
    topology.source(() -> readings)
        .last(last, Reading::key)
        .aggregate((window, key) -> {
          var results = Aggregations.aggregateN(window, Reading::value, Statistic2.MEAN, Statistic2.MAX);
          return new Summary(key, results.get(Statistic2.MEAN), results.get(Statistic2.MAX));
        })
        .filter(band::passes)
        .sink(band::add);
    Job job = provider.submit(topology).get();
    done.await();
    job.stateChange(Job.Action.CLOSE);
  }

  static String run(String contender, int last, int records) throws Exception {
    var band = new Deadband();
    switch (contender) {
      case "Edgent" -> edgent(last, records, band);
      case "Reactor" -> Flux.range(0, records).map(Peers::reading).groupBy(Reading::key)
          .flatMap(group -> group.map(new Window(last)::add)).filter(band::passes).subscribe(band::add);
      case "RxJava" -> Flowable.range(0, records).map(Peers::reading).groupBy(Reading::key)
          .flatMap(group -> group.map(new Window(last)::add)).filter(band::passes).subscribe(band::add);
      case "A bare Java loop" -> {
        var windows = IntStream.range(0, KEYS).mapToObj(key -> new Window(last)).toArray(Window[]::new);
        for (int index = 0; index < records; index++) {
          var reading = reading(index);
          var summary = windows[reading.key].add(reading);
          if (band.passes(summary)) band.add(summary);
        }
      }
      default -> throw new IllegalArgumentException(contender);
    }
    return String.format(Locale.ROOT, "%d %.2f %.2f", band.count, band.means, band.maxima);
  }

  public static void main(String[] arguments) throws Exception {
    var system = (OperatingSystemMXBean) ManagementFactory.getOperatingSystemMXBean();
    int last = Integer.parseInt(arguments[1]), records = Integer.parseInt(arguments[2]);
    String result = "";
    // The first two rounds warm the compiler up. Each lasts a second, since the CPU clock ticks in 10 ms.
    double[] nanos = new double[5];
    for (int round = 0; round < nanos.length; round++) {
      long start = system.getProcessCpuTime(), runs = 0;
      for (; system.getProcessCpuTime() - start < 1e9; runs++) result = run(arguments[0], last, records);
      nanos[round] = (double) (system.getProcessCpuTime() - start) / runs / records;
    }
    Arrays.sort(nanos, 2, 5);
    System.out.printf(Locale.ROOT, "%s\t%.1f\t%s%n", arguments[0], nanos[3], result);
    System.exit(0);
  }
}
