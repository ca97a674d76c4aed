// Draws a graph from left to right, in columns.

import { setChildren, svg } from "./dom.js";
import { rate as perSecond } from "./format.js";

/** @typedef {{ name: string, note?: string, look?: string }} Box */
/** @typedef {{ from: string, to: string, rate: number, isLosing?: boolean }} Arrow */
/** @typedef {{ column: number, y: number, height: number, neighbours: Slot[] }} Slot */

const WIDTH = 112;
const HEIGHT = 36;
const PITCH = WIDTH + 56;
const SPACING = 16;

/**
 * Each box's column: one past the last box that leads to it. Arrows that close a loop do not count.
 * @param {string[]} names
 * @param {Arrow[]} arrows
 */
function assignColumns(names, arrows) {
  /** @type {Map<string, string[]>} */
  const next = new Map(names.map((name) => [name, []]));
  for (const { from, to } of arrows) next.get(from)?.push(to);
  /** @type {string[]} */
  const order = [];
  const seen = new Set();
  /** @param {string} name */
  const visit = (name) => {
    if (seen.has(name)) return;
    seen.add(name);
    next.get(name)?.forEach(visit);
    order.unshift(name);
  };
  names.forEach(visit);
  /** @type {Map<string, number>} */
  const columns = new Map();
  /** @type {Map<string, number>} */
  const least = new Map();
  for (const name of order) {
    const column = least.get(name) ?? 0;
    columns.set(name, column);
    for (const to of next.get(name) ?? []) least.set(to, Math.max(least.get(to) ?? 0, column + 1));
  }
  // A box that nothing leads to moves up beside the first that it feeds.
  for (const name of names.filter((name) => !least.has(name))) {
    const fed = (next.get(name) ?? []).map((to) => columns.get(to) ?? 1);
    if (fed.length) columns.set(name, Math.min(...fed) - 1);
  }
  return columns;
}

/**
 * Stacks each column, with every slot as near its neighbours as there is room for.
 * @param {Slot[]} slots
 */
function stack(slots) {
  const last = Math.max(0, ...slots.map(({ column }) => column));
  const columns = Array.from({ length: last + 1 }, (_, at) => slots.filter(({ column }) => column === at));
  /** @param {number[]} values */
  const mean = (values) => values.reduce((sum, value) => sum + value, 0) / (values.length || 1);
  for (let pass = 0; pass < 12; pass++) {
    for (const column of columns) {
      for (const slot of column) slot.y = mean(slot.neighbours.map(({ y }) => y));
      const wanted = mean(column.map(({ y }) => y));
      let floor = -Infinity;
      for (const slot of column.sort((a, b) => a.y - b.y)) {
        slot.y = Math.max(slot.y, floor + slot.height / 2);
        floor = slot.y + slot.height / 2 + SPACING;
      }
      const shift = wanted - mean(column.map(({ y }) => y));
      for (const slot of column) slot.y += shift;
    }
    columns.reverse();
  }
  const top = Math.min(...slots.map(({ y, height }) => y - height / 2));
  for (const slot of slots) slot.y = Math.round(slot.y - top) + SPACING / 2;
}

/**
 * @param {Arrow} arrow
 * @param {Slot[]} route
 * @param {(slot: Slot, towards: Slot) => number} port the height at which the arrow meets a slot
 */
function drawArrow({ rate, isLosing }, route, port) {
  const way = Math.sign(route[1].column - route[0].column);
  const hops = route.slice(1).map((to, index) => {
    const from = route[index];
    const [x1, x2] = [
      from.column * PITCH + (WIDTH * (1 + way)) / 2,
      to.column * PITCH + (WIDTH * (1 - way)) / 2,
    ];
    return { x1, x2, middle: (x1 + x2) / 2, y1: port(from, to), y2: port(to, from) };
  });
  const curves = hops.map(
    ({ x1, y1, middle, x2, y2 }) => `${x1} ${y1}C${middle} ${y1} ${middle} ${y2} ${x2} ${y2}`,
  );
  const head = `m${-5 * way} -3.5l${5 * way} 3.5l${-5 * way} 3.5`;
  const [{ middle, x2, y1, y2 }] = hops;
  const label = hops.length > 1 ? { x: x2 + (way * WIDTH) / 2, y: y2 } : { x: middle, y: (y1 + y2) / 2 };
  return svg(
    "g",
    { class: `arrow ${isLosing ? "losing" : rate > 0 ? "busy" : ""}` },
    svg("path", { d: `M${curves.join("L")}${head}` }),
    svg("text", label, rate > 0 ? perSecond(rate) : ""),
  );
}

/**
 * @param {Box} box
 * @param {Slot} slot
 */
function drawBox({ name, note, look }, { column, y }) {
  /** @type {(text: string, most: number) => string} */
  const cut = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
  return svg(
    "g",
    { class: look ?? "", transform: `translate(${column * PITCH + WIDTH / 2} ${y})` },
    svg("title", {}, name),
    svg("rect", { x: -WIDTH / 2, y: -HEIGHT / 2, width: WIDTH, height: HEIGHT, rx: 8 }),
    svg("text", { y: note ? -6 : 0 }, cut(name, 15)),
    svg("text", { y: 8, class: "note" }, cut(note ?? "", 20)),
  );
}

/**
 * @param {HTMLElement} picture an `<svg>`
 * @param {Box[]} known An arrow's end that is not among them is drawn as something outside.
 * @param {Arrow[]} arrows A loop is drawn as starting with the first of its arrows.
 */
export function drawDiagram(picture, known, arrows) {
  const boxes = new Map(known.map((box) => [box.name, box]));
  const ends = arrows.flatMap(({ from, to }) => [from, to]);
  for (const name of ends) if (!boxes.has(name)) boxes.set(name, { name, look: "outside" });
  const columns = assignColumns([...new Set([...ends, ...boxes.keys()])], arrows);

  /** @type {Slot[]} */
  const slots = [];
  /** @type {(column: number, height: number) => Slot} */
  const addSlot = (column, height) => slots[slots.push({ column, height, y: 0, neighbours: [] }) - 1];
  const places = new Map([...columns].map(([name, column]) => [name, addSlot(column, HEIGHT)]));
  const placeOf = (/** @type {string} */ name) => /** @type {Slot} */ (places.get(name));
  // An arrow gets a slot in each column that it crosses, which keeps it clear of the boxes.
  const drawn = arrows.filter(({ from, to }) => placeOf(from).column !== placeOf(to).column);
  const routes = drawn.map(({ from, to }) => {
    const [first, last] = [placeOf(from), placeOf(to)];
    const way = Math.sign(last.column - first.column);
    const route = [first];
    for (let column = first.column + way; column !== last.column; column += way)
      route.push(addSlot(column, 0));
    route.push(last);
    route.slice(1).forEach((slot, index) => {
      slot.neighbours.push(route[index]);
      route[index].neighbours.push(slot);
    });
    return route;
  });
  stack(slots);

  /** @type {(slot: Slot, towards: Slot) => number} */
  const port = (slot, towards) => {
    const side = slot.neighbours.filter(({ column }) => column === towards.column).sort((a, b) => a.y - b.y);
    return slot.y + ((side.indexOf(towards) + 1) / (side.length + 1) - 0.5) * slot.height;
  };
  const width = Math.max(0, ...columns.values()) * PITCH + WIDTH + 2;
  const height = Math.max(0, ...slots.map((slot) => slot.y + slot.height / 2)) + SPACING / 2;
  picture.setAttribute("viewBox", `-1 0 ${width} ${height}`);
  picture.style.setProperty("--width", `${width}px`);
  setChildren(picture, [
    ...drawn.map((arrow, index) => drawArrow(arrow, routes[index], port)),
    ...[...boxes.values()].map((box) => drawBox(box, placeOf(box.name))),
  ]);
}
