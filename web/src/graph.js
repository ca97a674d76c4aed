// The running actors, the queues between them, and the flow through the pipelines.

/** @import { Rates } from "./rates.js" */
/** @import { Graph, Stream } from "./types.js" */
import { drawDiagram } from "./diagram.js";
import { byId, html, setChildren, setShare } from "./dom.js";
import { count, rate, stepNames } from "./format.js";

/**
 * @param {Graph} graph
 * @param {Rates} rates
 */
export function showActors({ health, edges }, rates) {
  const boxes = Object.entries(health.actors).map(([name, { state, restarts }]) => {
    if (state !== "running") return { name, note: state, look: "failing" };
    return restarts ? { name, note: `restarts: ${restarts}`, look: "degraded" } : { name };
  });
  const arrows = edges.map((edge, index) => ({
    ...edge,
    rate: rates.of((graph) => graph.edges[index]?.delivered),
    isLosing: rates.of((graph) => graph.edges[index]?.dropped) > 0,
  }));
  // The control loop reads best from the board.
  arrows.sort((a, b) => Number(b.from === "SerialReader") - Number(a.from === "SerialReader"));
  drawDiagram(byId("actor-diagram"), boxes, arrows);

  const rows = arrows.map((edge) => {
    const meter = setShare(html("i", { class: "meter" }), edge.queued / edge.capacity);
    return html(
      "tr",
      { title: `When full: ${edge.overflow.replace("_", " ")}` },
      html("td", {}, `${edge.from} → ${edge.to}`),
      html("td", {}, `${rate(edge.rate)}/s`),
      html("td", {}, String(edge.demand)),
      html("td", {}, `${edge.queued}/${edge.capacity}`, html("span", { class: "wordy" }, " ", meter)),
      html("td", { class: edge.dropped ? "bad" : "" }, count(edge.dropped)),
    );
  });
  setChildren(byId("edges"), rows);
}

/**
 * @param {Stream[]} streams
 * @param {Rates} rates
 */
export function showPipelines(streams, rates) {
  const isRead = (/** @type {string} */ name) => streams.some(({ inputs }) => inputs.includes(name));
  const boxes = streams
    .filter(({ name, inputs }) => inputs.length || isRead(name))
    .map(({ name, paused, steps }) =>
      paused ? { name, note: "paused", look: "degraded" } : { name, note: stepNames(steps).join(", ") },
    );
  /** @type {(from: string, to: string) => import("./diagram.js").Arrow} */
  const arrow = (from, to) => ({ from, to, rate: rates.ofStream(from, "records_out") });
  const arrows = streams.flatMap(({ name, inputs, branches, sinks }) => [
    ...branches.map((to) => ({ from: name, to, rate: 0 })),
    ...inputs.map((input) => arrow(input, name)),
    // No stream's name has a space in it.
    ...sinks.map((sink) => arrow(name, `to ${sink}`)),
  ]);
  drawDiagram(byId("stream-diagram"), boxes, arrows);
}
