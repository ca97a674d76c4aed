// One field of one stream over time, above the same field of the streams that it was made from.

/** @import { Link } from "./link.js" */
/** @import { Stream, Tick } from "./types.js" */
import { beginDrawing, byId, html, setChildren, setText } from "./dom.js";
import { count, fixed, roundStep } from "./format.js";
import { inputsOf } from "./rates.js";

/** @typedef {{ at: number, values: Map<string, number> }} Sample */

const MAX_SAMPLES = 60_000;
const MAX_FIELDS = 200;
const MAX_INPUTS = 4;
/** With fewer records than this in view, each is marked. */
const FEW = 200;

/**
 * Every number in a record, by its path. True and false count as 1 and 0.
 * @param {unknown} value
 * @param {string} path
 * @returns {[string, number][]}
 */
function numbersIn(value, path = "") {
  if (typeof value === "number" || typeof value === "boolean") return [[path, Number(value)]];
  if (typeof value !== "object" || !value) return [];
  return Object.entries(value).flatMap(([key, inner]) => numbersIn(inner, path ? `${path}.${key}` : key));
}

/**
 * Keeps each pixel column's lowest and highest point, so that no spike is lost.
 * @param {number[][]} points
 */
function thin(points) {
  /** @type {number[][]} */
  const kept = [];
  for (let start = 0, end = 0; start < points.length; start = end) {
    let [low, high] = [start, start];
    for (; end < points.length && Math.floor(points[end][0]) === Math.floor(points[start][0]); end++) {
      if (points[end][1] < points[low][1]) low = end;
      if (points[end][1] > points[high][1]) high = end;
    }
    kept.push(points[Math.min(low, high)], points[Math.max(low, high)]);
  }
  return kept;
}

/**
 * @param {HTMLSelectElement} select
 * @param {string[]} names
 */
function offer(select, names) {
  const chosen = select.value;
  setChildren(
    select,
    names.map((name) => html("option", { value: name }, name)),
  );
  if (select.value !== chosen && names.includes(chosen)) select.value = chosen;
}

export class Plot {
  #link;
  #streamChoice = /** @type {HTMLSelectElement} */ (byId("plot-stream"));
  #fieldChoice = /** @type {HTMLSelectElement} */ (byId("plot-field"));
  #spanChoice = /** @type {HTMLSelectElement} */ (byId("plot-span"));
  /** @type {Map<string, string[]>} */
  #inputs = new Map();
  /** @type {Map<string, Sample[]>} the chosen stream first, and then its inputs */
  #history = new Map();
  /** @type {Set<string>} */
  #fields = new Set();
  #skipped = 0;

  /** @param {Link} link */
  constructor(link) {
    this.#link = link;
    this.#streamChoice.onchange = () => this.choose(this.#streamChoice.value);
    link.on("tick", (tick) => this.#add(tick));
  }

  get chosen() {
    return this.#streamChoice.value;
  }

  /** @param {Stream[]} streams */
  setStreams(streams) {
    this.#inputs = inputsOf(streams);
    const [shown] = this.#history.keys();
    offer(this.#streamChoice, [...this.#inputs.keys()]);
    const first = streams.find(({ inputs }) => inputs.length) ?? streams[0];
    if (first && shown !== this.chosen) this.choose(first.name);
  }

  /** @param {string} name */
  choose(name) {
    this.#streamChoice.value = name;
    const inputs = this.#inputs.get(name) ?? [];
    const all = [name, ...inputs.slice(0, MAX_INPUTS)];
    this.#history = new Map(all.map((stream) => [stream, this.#history.get(stream) ?? []]));
    this.#fields.clear();
    this.#skipped = 0;
    this.#link.want("plot", { all });
  }

  clear() {
    for (const samples of this.#history.values()) samples.length = 0;
  }

  /** @param {Tick} tick */
  #add({ streams }) {
    const known = this.#fields.size;
    for (const [name, records] of Object.entries(streams)) {
      const samples = this.#history.get(name);
      if (!samples) continue;
      for (const record of records) {
        const values = new Map(numbersIn(record.data).slice(0, MAX_FIELDS));
        samples.push({ at: record.uptime_ms, values });
        this.#skipped += record.skipped ?? 0;
        for (const field of values.keys()) if (this.#fields.size < MAX_FIELDS) this.#fields.add(field);
      }
      const excess = samples.length - MAX_SAMPLES / Math.ceil(this.#fields.size / 10 || 1);
      if (excess > 0) samples.splice(0, excess + 100);
    }
    if (this.#fields.size !== known) offer(this.#fieldChoice, [...this.#fields]);
  }

  draw() {
    const drawing = beginDrawing(byId("plot"));
    if (!drawing) return;
    const { pen, width, height, colour, line } = drawing;
    const [field, span, now] = [this.#fieldChoice.value, Number(this.#spanChoice.value), this.#link.uptime];
    let [low, high] = [Infinity, -Infinity];
    const [after = [], ...before] = [...this.#history.values()].map((samples) => {
      const points = [];
      // One record from before the left edge lets the line run in from it.
      for (let index = samples.length - 1, age = 0; index >= 0 && age <= span; index--) {
        const value = samples[index].values.get(field);
        age = (now - samples[index].at) / 1000;
        if (value === undefined) continue;
        points.push([age, value]);
        [low, high] = [Math.min(low, value), Math.max(high, value)];
      }
      return points;
    });

    const inputs = [...this.#history.keys()].slice(1).filter((_, index) => before[index].length);
    const latest = after.length ? `: ${Number(after[0][1].toPrecision(4))}` : "";
    setText(byId("plot-before"), inputs.length ? `before (${inputs.join(", ")})` : "");
    setText(byId("plot-after"), `${inputs.length ? `after (${this.chosen})` : this.chosen}${latest}`);
    setText(byId("plot-skipped"), this.#skipped ? `${count(this.#skipped)} records not drawn` : "");
    pen.fillStyle = colour("soft");
    pen.textBaseline = "middle";
    pen.textAlign = "center";
    if (!Number.isFinite(high - low))
      return pen.fillText("Waiting for a record with a number in it", width / 2, height / 2);

    const range = Math.max(high - low, Math.abs(high) * 1e-6) || 1;
    const step = roundStep(range / Math.max(2, height / 45));
    const first = Math.floor(low / step - 0.02);
    const levels = Array.from(
      { length: Math.ceil(high / step + 0.02) - first + 1 },
      (_, n) => (first + n) * step,
    );
    const digits = Math.max(0, -Math.floor(Math.log10(step)));
    const labels = levels.map((level) => (digits > 8 ? level.toPrecision(3) : fixed(level, digits)));
    const left = Math.max(...labels.map((label) => pen.measureText(label).width)) + 8;
    const [right, top, bottom] = [width - 4, 7, height - 20];
    const toX = (/** @type {number} */ age) => right - (age / span) * (right - left);
    const toY = (/** @type {number} */ value) =>
      bottom - ((value / step - first) / (levels.length - 1)) * (bottom - top);
    for (const age of [span / 3, (span * 2) / 3]) pen.fillText(`${age} s ago`, toX(age), height - 6);
    pen.textAlign = "right";
    pen.fillText(this.#link.state === "live" ? "now" : "last heard", right, height - 6);
    levels.forEach((level, index) => {
      line(
        [
          [left, toY(level)],
          [right, toY(level)],
        ],
        "edge",
        1,
      );
      pen.fillText(labels[index], left - 8, toY(level));
    });

    pen.beginPath();
    pen.rect(left, 0, width, height);
    pen.clip();
    const place = (/** @type {number[][]} */ points) => points.map(([age, value]) => [toX(age), toY(value)]);
    for (const points of before) line(thin(place(points)), "faint", 3);
    line(thin(place(after)), "accent", 1.5);
    pen.fillStyle = colour("accent");
    for (const [x, y] of after.length < FEW ? place(after) : []) {
      pen.beginPath();
      pen.arc(x, y, after.length < FEW / 3 ? 3 : 1.8, 0, 2 * Math.PI);
      pen.fill();
    }
  }
}
