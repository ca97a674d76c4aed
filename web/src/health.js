// Health in plain words, and recent events.

/** @import { Health, NodeEvent } from "./types.js" */
import { byId, html, setChildren, setText } from "./dom.js";
import { duration, sentence } from "./format.js";

const KEPT_EVENTS = 100;
const VERDICTS = {
  ok: "Everything is working.",
  degraded: "The node is running, but something needs attention.",
  failing: "The robot cannot be controlled.",
};
const CHECK_NAMES = new Map([
  ["estop", "E-stop"],
  ["http", "HTTP"],
  ["imu", "IMU"],
]);

/** @param {string} check */
const nameOf = (check) => CHECK_NAMES.get(check) ?? sentence(check.replace(/[_:]/, " "));

/**
 * @param {Health} health
 * @param {boolean} isRobot
 */
export function showHealth({ status, checks, actors, uptime_ms }, isRobot) {
  byId("verdict").className = status;
  setText(byId("verdict"), status === "failing" && !isRobot ? "The node is failing." : VERDICTS[status]);
  setText(byId("uptime"), `up for ${duration(uptime_ms)}`);
  const rows = Object.entries(checks)
    .filter(([name]) => isRobot || name !== "estop")
    .map(([name, check]) => ({ name: nameOf(name), ...check }));
  for (const [name, { state, restarts, last_panic }] of Object.entries(actors)) {
    if (!last_panic) continue;
    const detail = `${state}; restarts: ${restarts}; last panic: ${last_panic}`;
    rows.push({ name, status: state === "running" ? "ok" : "failing", detail });
  }
  rows.sort((a, b) => Number(a.status === "ok") - Number(b.status === "ok"));
  const items = rows.map(({ name, status, detail }) =>
    html("li", {}, html("i", { class: `dot ${status}` }), html("b", {}, name), html("span", {}, detail)),
  );
  setChildren(byId("checks"), items);
}

/**
 * The event in words, and how good it is.
 * @param {NodeEvent} news
 */
export function explain(news) {
  const { event, command, reason = "", detail, check, actor } = news;
  const subject = check ? nameOf(check) : actor;
  if (event === "motion_ended") {
    const tone =
      reason === "done" ? "ok" : ["stopped", "replaced", "estop"].includes(reason) ? "" : "degraded";
    return { text: `${nameOf(command ?? "")} ended: ${detail}`, tone };
  }
  if (event === "estop") return { text: "Emergency stop engaged", tone: "failing" };
  if (event === "released") return { text: "Emergency stop released", tone: "ok" };
  if (event === "restart" && subject) return { text: `${subject} restarted: ${reason}`, tone: "degraded" };
  if (event === "fault" && subject) return { text: `${subject}: ${reason}`, tone: "failing" };
  if (event === "recovered") return { text: `${subject} recovered: ${reason}`, tone: "ok" };
  const members = Object.entries(news)
    .filter(([key]) => !["event", "node", "boot", "seq", "ts"].includes(key))
    .map(([key, value]) => `${key} ${JSON.stringify(value)}`);
  return { text: [nameOf(event), members.join(", ")].filter(Boolean).join(": "), tone: "" };
}

/** @param {NodeEvent} event */
export function showEvent(event) {
  const { text, tone } = explain(event);
  const time = html("small", {}, new Date(event.ts).toLocaleTimeString());
  byId("events").prepend(html("li", {}, html("i", { class: `dot ${tone}` }), html("span", {}, text), time));
  byId("events").children[KEPT_EVENTS]?.remove();
}
