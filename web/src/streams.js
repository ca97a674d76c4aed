// Every source and pipeline, with what it carries, what it saves and its controls.

/** @import { Link } from "./link.js" */
/** @import { Plot } from "./plot.js" */
/** @import { Rates } from "./rates.js" */
/** @import { Stream } from "./types.js" */
import { beginDrawing, byId, html, setChildren, setShare, setText, svg } from "./dom.js";
import { bytes, count, percent, rate, stepNames } from "./format.js";
import { inputsOf } from "./rates.js";

/** A minute of readings. */
const HISTORY = 120;
const SOURCE_WORDS = new Map([
  ["robot", "from the robot"],
  ["system", "this computer, sampled while it is read"],
  ["poll", "polled file"],
]);
const PAUSE_ICON = "M7 5v10M13 5v10";
const START_ICON = "M6.5 4.5v11l9-5.5z";

/** @param {Stream} stream */
function describe({ inputs, steps, sinks, kind, paused, ended }) {
  const flow = inputs.length
    ? [inputs.join(" + "), ...stepNames(steps), sinks.join(" + ")]
    : [SOURCE_WORDS.get(kind) ?? `${kind} source`];
  return (paused ? "paused · " : ended ? "ended · " : "") + flow.filter(Boolean).join(" → ");
}

/** @param {Stream} stream */
function troubles({ rejected, dropped, late, panics, missing }) {
  const counts = Object.entries({
    rejected: rejected.count,
    dropped,
    "out of order": late,
    restarts: panics,
  });
  const tally = counts.filter(([, total]) => total).map(([what, total]) => `${count(total)} ${what}`);
  return [
    ...[tally.join(", "), ...missing].filter(Boolean).map((text) => html("li", {}, text)),
    ...rejected.latest.map((text) => html("li", { class: "quote" }, text)),
  ];
}

class Row {
  #what = html("small");
  #records = html("span", { class: "figure" });
  #bytes = html("span", { class: "figure" });
  #meter = html("i", { class: "meter" });
  #saved = html("b");
  #share = html(
    "span",
    { class: "figure share", title: "Bytes saved by filtering" },
    this.#meter,
    this.#saved,
  );
  #period = html("input", { type: "number", min: 1, step: "any", placeholder: "all" });
  #periodLabel = html("label", { class: "period" }, this.#period, " ms");
  #icon = svg("path");
  #toggle = html("button", { class: "quiet" }, svg("svg", { viewBox: "0 0 20 20" }, this.#icon));
  #notes = html("ul", { class: "notes" });
  #isPaused = false;

  /**
   * @param {string} stream
   * @param {Link} link
   * @param {Plot} plot
   */
  constructor(stream, link, plot) {
    const name = html("button", { class: "name", title: "Plot this stream" }, stream, this.#what);
    const cells = [
      name,
      this.#records,
      this.#bytes,
      this.#share,
      this.#periodLabel,
      this.#toggle,
      this.#notes,
    ];
    this.element = html("li", { class: "stream", "data-stream": stream }, ...cells);
    name.onclick = () => {
      plot.choose(stream);
      byId("plot-card").scrollIntoView({ block: "nearest", behavior: "smooth" });
    };
    this.#toggle.onclick = () => link.command(this.#isPaused ? "start" : "pause", { stream });
    this.#period.ariaLabel = `Period of ${stream} in milliseconds`;
    this.#period.onchange = () => {
      if (this.#period.value) link.command("poll_rate", { stream, period_ms: this.#period.valueAsNumber });
    };
    this.#period.onkeydown = ({ key }) => {
      if (key === "Enter") this.#period.blur();
    };
  }

  /**
   * @param {Stream} stream
   * @param {Rates} rates
   */
  update(stream, rates) {
    const { name, paused, period_ms } = stream;
    const [bytesIn, bytesOut] = [rates.ofStream(name, "bytes_in"), rates.bytesOf(stream)];
    const saved = Math.max(0, 1 - (bytesOut ?? 0) / bytesIn) || 0;
    setText(this.#what, describe(stream));
    setText(this.#records, rates.isKnown ? `${rate(rates.ofStream(name, "records_out"))}/s` : "–");
    setText(this.#bytes, rates.isKnown && bytesOut !== undefined ? `${bytes(bytesOut)}/s` : "–");
    setText(this.#saved, percent(saved));
    setShare(this.#meter, saved);
    this.#share.classList.toggle("unused", !stream.inputs.length || !bytesIn);
    this.#periodLabel.classList.toggle("unused", !stream.inputs.length && period_ms === null);
    this.#toggle.classList.toggle("unused", stream.kind === "robot");
    if (document.activeElement !== this.#period) this.#period.value = String(period_ms ?? "");
    this.#isPaused = paused;
    this.#icon.setAttribute("d", paused ? START_ICON : PAUSE_ICON);
    this.#toggle.ariaLabel = this.#toggle.title = `${paused ? "Start" : "Pause"} ${name}`;
    this.element.classList.toggle("pipeline", stream.kind === "pipeline");
    this.element.classList.toggle("paused", paused);
    setChildren(this.#notes, troubles(stream));
  }
}

export class Streams {
  #link;
  #plot;
  /** @type {Map<string, Row>} */
  #rows = new Map();
  /** @type {number[]} */
  #history = [];

  /**
   * @param {Link} link
   * @param {Plot} plot
   */
  constructor(link, plot) {
    this.#link = link;
    this.#plot = plot;
  }

  /**
   * @param {Stream[]} streams
   * @param {Rates} rates
   */
  update(streams, rates) {
    for (const [name, row] of this.#rows) {
      if (streams.some((stream) => stream.name === name)) continue;
      row.element.remove();
      this.#rows.delete(name);
    }
    for (const stream of streams) {
      const row = this.#rows.get(stream.name) ?? new Row(stream.name, this.#link, this.#plot);
      if (!row.element.isConnected) byId("streams").append(row.element);
      this.#rows.set(stream.name, row);
      row.update(stream, rates);
      row.element.classList.toggle("chosen", stream.name === this.#plot.chosen);
    }
    if (rates.isKnown) this.#showTraffic(streams, rates);
  }

  /**
   * Compares what reaches sinks with what sending their sources whole, once each, would take.
   * @param {Stream[]} streams
   * @param {Rates} rates
   */
  #showTraffic(streams, rates) {
    const sending = streams.filter(({ sinks }) => sinks.length);
    const upstream = new Set(sending.map(({ name }) => name));
    const inputs = inputsOf(streams);
    for (const name of upstream) inputs.get(name)?.forEach((input) => upstream.add(input));
    const sources = streams.filter(({ name, inputs }) => upstream.has(name) && !inputs.length);
    const [sent, raw] = [sending, sources].map((some) =>
      some.reduce((sum, stream) => sum + (rates.bytesOf(stream) ?? 0), 0),
    );
    setText(byId("sent"), `${bytes(sent)}/s`);
    setText(byId("saved"), raw ? percent(Math.max(0, 1 - sent / raw)) : "–");
    this.#history = [...this.#history.slice(1 - HISTORY), sent];

    const drawing = beginDrawing(byId("traffic-history"));
    if (!drawing) return;
    const { pen, width, height, colour, line } = drawing;
    const [top, step] = [Math.max(1, ...this.#history), width / (HISTORY - 1)];
    const points = this.#history.map((value, index, { length }) => [
      width - (length - 1 - index) * step,
      height - 2 - (value / top) * (height - 4),
    ]);
    line(
      [
        [0, height - 1],
        [width, height - 1],
      ],
      "edge",
      1,
    );
    line(points, "accent", 1.5);
    pen.lineTo(width, height);
    pen.lineTo(points[0][0], height);
    pen.globalAlpha = 0.15;
    pen.fillStyle = colour("accent");
    pen.fill();
  }
}
