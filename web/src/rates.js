// Turns the node's running totals into rates.

/** @import { Graph, Stream } from "./types.js" */

/** Six of the half seconds between graphs, with room for jitter. */
const SPAN_MS = 3250;

/**
 * What each stream is made from, the branches of a `split` included.
 * @param {Stream[]} streams
 */
export function inputsOf(streams) {
  /** @type {Map<string, string[]>} */
  const all = new Map();
  for (const { name, inputs, branches } of streams) {
    all.set(name, inputs);
    for (const branch of branches) all.set(branch, inputs);
  }
  return all;
}

export class Rates {
  /** @type {Graph[]} the last few seconds, oldest first */
  #graphs = [];

  /** @param {Graph} graph */
  add(graph) {
    const { boot, uptime_ms } = graph.health;
    this.#graphs = this.#graphs.filter(
      ({ health }) => health.boot === boot && uptime_ms - health.uptime_ms <= SPAN_MS,
    );
    this.#graphs.push(graph);
  }

  /** Whether there are two readings to compare. */
  get isKnown() {
    return this.#graphs.length > 1;
  }

  /**
   * How fast a total grows, each second.
   * @param {(graph: Graph) => number | undefined} total
   */
  of(total) {
    const known = this.#graphs.filter((graph) => total(graph) !== undefined);
    if (known.length < 2) return 0;
    const [first, last] = [known[0], known[known.length - 1]];
    const growth = (total(last) ?? 0) - (total(first) ?? 0);
    return growth > 0 ? (growth * 1000) / (last.health.uptime_ms - first.health.uptime_ms) : 0;
  }

  /**
   * @param {string} name
   * @param {"records_in" | "records_out" | "bytes_in" | "bytes_out"} total
   */
  ofStream(name, total) {
    return this.of(({ streams }) => streams?.find((stream) => stream.name === name)?.[total]);
  }

  /**
   * A stream's bytes a second as JSON. Only pipelines measure, so a source's come from one that reads it.
   * @param {Stream} stream
   */
  bytesOf({ name, inputs }) {
    if (inputs.length) return this.ofStream(name, "bytes_out");
    const readers = this.#graphs.at(-1)?.streams?.filter((stream) => stream.inputs.includes(name)) ?? [];
    const reader = readers.find((stream) => stream.inputs.length === 1) ?? readers[0];
    if (!reader) return undefined;
    const size = this.ofStream(reader.name, "bytes_in") / this.ofStream(reader.name, "records_in") || 0;
    return size * this.ofStream(name, "records_out");
  }
}
