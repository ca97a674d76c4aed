// Joins the panels to the link, and shows what kind of node it is and whether its news is live.

/** @import { Graph, Line, Odometry, StreamRecord } from "./types.js" */
import { byId, setText, toast } from "./dom.js";
import { Drive } from "./drive.js";
import { duration, sentence } from "./format.js";
import { showActors, showPipelines } from "./graph.js";
import { explain, showEvent, showHealth } from "./health.js";
import { showLine, showOdometry } from "./instruments.js";
import { Link } from "./link.js";
import { RobotMap } from "./map.js";
import { Plot } from "./plot.js";
import { Rates } from "./rates.js";
import { Recordings } from "./recordings.js";
import { setUpLogin, setUpTabs, setUpTheme, showPanelsFor } from "./shell.js";
import { Streams } from "./streams.js";

/** A reading that is not renewed for this long is no longer shown as live. */
const READING_LASTS_MS = 1000;
const STATUS_WORDS = { ok: "Healthy", degraded: "Degraded", failing: "Failing" };

const link = new Link();
const drive = new Drive(link);
const map = new RobotMap(link, drive);
const plot = new Plot(link);
const streams = new Streams(link, plot);
const recordings = new Recordings(link);
const rates = new Rates();
/** @type {Map<string, StreamRecord>} the newest record of each stream */
const readings = new Map();
/** @type {Graph | undefined} */
let graph;
let boot = "";
let isLatched = false;
let frame = 0;

/** @param {string} stream */
function reading(stream) {
  const newest = readings.get(stream);
  return newest && link.uptime - newest.uptime_ms < READING_LASTS_MS ? newest.data : undefined;
}

function showStatus() {
  const isLive = link.state === "live";
  const health = isLive ? graph?.health : undefined;
  const isLost = link.state === "stale";
  document.body.dataset.link = link.state;
  byId("status").className = `pill ${health?.status ?? (isLost ? "failing" : "")}`;
  setText(byId("status"), health ? STATUS_WORDS[health.status] : isLost ? "Offline" : sentence(link.state));
  setText(byId("summary"), health?.reasons.join(" · ") ?? "");
  byId("offline").hidden = !isLost;
  if (isLost) setText(byId("offline"), `Last heard ${duration(link.age)} ago. Reconnecting…`);
  byId("latched").hidden = !isLive || !isLatched || !link.hello?.robot;
  drive.enable(isLive && !isLatched && Boolean(link.hello?.robot?.can_move));
}

function draw() {
  const robot = link.hello?.robot;
  if (robot) {
    showOdometry(/** @type {Odometry | undefined} */ (reading("odometry")), robot);
    showLine(/** @type {Line | undefined} */ (reading("line")));
    map.draw();
  }
  plot.draw();
}

function drawSoon() {
  cancelAnimationFrame(frame);
  frame = requestAnimationFrame(draw);
}

link.on("hello", (hello) => {
  if (boot !== hello.boot) {
    readings.clear();
    map.clear();
    plot.clear();
  }
  boot = hello.boot;
  graph = undefined;
  document.title = `${hello.node} · Trundle`;
  setText(byId("node"), hello.node);
  // The node sends its recent events again.
  byId("events").replaceChildren();
  showPanelsFor(hello.robot);
  link.want("robot", { newest: hello.robot ? ["odometry", "line"] : [] });
});

link.on("tick", (tick) => {
  for (const [name, records] of Object.entries(tick.streams)) readings.set(name, records[records.length - 1]);
  for (const event of tick.events) {
    showEvent(event);
    const { text, tone } = explain(event);
    // The first tick, which comes before any graph, tells of old events.
    if (graph && event.event === "motion_ended" && tone === "degraded") toast(text);
  }
  isLatched = tick.estop;
  map.update(/** @type {Odometry | undefined} */ (reading("odometry")));
  showStatus();
  drawSoon();
});

link.on("graph", (news) => {
  graph = news;
  rates.add(graph);
  showHealth(graph.health, Boolean(link.hello?.robot));
  showActors(graph, rates);
  recordings.update(graph.health);
  byId("streams-card").classList.toggle("stale", !graph.streams);
  if (!graph.streams) return;
  plot.setStreams(graph.streams);
  streams.update(graph.streams, rates);
  showPipelines(graph.streams, rates);
});

link.on("state", () => {
  showStatus();
  drawSoon();
});

byId("estop").onclick = () => link.emergencyStop();
byId("release").onclick = () => link.move("release", {});
addEventListener("keydown", ({ key, repeat }) => {
  if (key === "Escape" && !repeat && !byId("estop").hidden) link.emergencyStop();
});

setUpTheme();
setUpTabs();
setUpLogin(link);
setInterval(showStatus, 1000);
link.start();
