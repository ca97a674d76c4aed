// The robot and its trail from above. A click sends it somewhere.

/** @import { Drive } from "./drive.js" */
/** @import { Link } from "./link.js" */
/** @import { Odometry } from "./types.js" */
import { beginDrawing, byId, setText } from "./dom.js";
import { roundStep } from "./format.js";

const TRAIL_POINTS = 3000;
/** In metres. */
const TRAIL_SPACING = 0.01;
const LEAST_SPAN = 1;
/** A longer step between poses was not seen, or was `set_pose`, so no line is drawn along it. */
const JUMP = 0.4;
const LINE_WIDTH = 0.019;

export class RobotMap {
  #link;
  #drive;
  #canvas = byId("map");
  /** @type {number[][]} */
  #trail = [];
  /** @type {Odometry | undefined} */
  #pose;
  #isLive = false;
  /** @type {number[] | undefined} */
  #goal;
  #goalId = "";
  #zoom = 1;
  /** The point in the middle, and pixels to the metre. */
  #view = { x: 0, y: 0, scale: 0 };

  /**
   * @param {Link} link
   * @param {Drive} drive
   */
  constructor(link, drive) {
    this.#link = link;
    this.#drive = drive;
    this.#canvas.onclick = (event) => this.#sendTo(event);
    byId("zoom-in").onclick = () => (this.#zoom = Math.min(this.#zoom * 1.5, 30));
    byId("zoom-out").onclick = () => (this.#zoom = Math.max(this.#zoom / 1.5, 0.03));
    byId("clear-trail").onclick = () => this.clear();
    link.on("tick", ({ events }) => {
      if (events.some(({ event, id }) => event === "motion_ended" && id === this.#goalId))
        this.#goal = undefined;
    });
    link.on("state", () => (this.#goal = undefined));
  }

  clear() {
    this.#trail = [];
    this.#zoom = 1;
    this.#goal = undefined;
  }

  /** @param {Odometry | undefined} pose nothing if it is not known now */
  update(pose) {
    this.#isLive = Boolean(pose);
    if (!pose) return;
    this.#pose = pose;
    const [x, y] = this.#trail.at(-1) ?? [Infinity, Infinity];
    if (Math.hypot(pose.x - x, pose.y - y) > TRAIL_SPACING) this.#trail.push([pose.x, pose.y]);
    if (this.#trail.length > TRAIL_POINTS) this.#trail.shift();
  }

  /** @param {MouseEvent} click */
  async #sendTo({ offsetX, offsetY }) {
    const { x, y, scale } = this.#view;
    if (!this.#drive.enabled || !scale) return;
    const { clientWidth, clientHeight } = this.#canvas;
    const goal = [x + (offsetX - clientWidth / 2) / scale, y - (offsetY - clientHeight / 2) / scale];
    const { ok, id = "" } = await this.#link.move("goto", {
      x: goal[0],
      y: goal[1],
      speed: this.#drive.speed,
    });
    if (ok) [this.#goal, this.#goalId] = [goal, id];
  }

  /**
   * Eases the view towards one that holds all the points, or follows the robot when zoomed in.
   * @param {number[][]} points
   * @param {number} width
   * @param {number} height
   */
  #frame(points, width, height) {
    const [across, up] = [0, 1].map((axis) => {
      const values = points.map((point) => point[axis]);
      const [low, high] = [Math.min(...values), Math.max(...values)];
      return { middle: (low + high) / 2, span: Math.max(high - low, LEAST_SPAN) };
    });
    const scale = Math.min((width * 0.8) / across.span, ((height - 40) * 0.78) / up.span) * this.#zoom;
    const { x, y } = (this.#zoom > 1.01 && this.#pose) || { x: across.middle, y: up.middle };
    const view = this.#view;
    const ease = view.scale ? 0.25 : 1;
    view.x += (x - view.x) * ease;
    view.y += (y + 8 / scale - view.y) * ease;
    view.scale += (scale - view.scale) * ease;
  }

  draw() {
    const robot = this.#link.hello?.robot;
    const drawing = beginDrawing(this.#canvas);
    if (!robot || !drawing) return;
    const { pen, width, height, colour, line } = drawing;
    const here = this.#pose ? [this.#pose.x, this.#pose.y] : [0, 0];
    this.#frame([here, this.#goal ?? here, ...robot.course, ...this.#trail], width, height);
    const { x: midX, y: midY, scale } = this.#view;
    /** @param {number[]} point */
    const place = ([x, y]) => [width / 2 + (x - midX) * scale, height / 2 - (y - midY) * scale];

    const step = roundStep(36 / scale);
    const cell = step * scale;
    const [originX, originY] = place([0, 0]);
    pen.globalAlpha = 0.5;
    for (let x = originX % cell; x < width; x += cell)
      line(
        [
          [x, 0],
          [x, height],
        ],
        "edge",
        1,
      );
    for (let y = originY % cell; y < height; y += cell)
      line(
        [
          [0, y],
          [width, y],
        ],
        "edge",
        1,
      );
    line(robot.course.map(place), "faint", Math.max(2, LINE_WIDTH * scale * 1.6));
    pen.globalAlpha = 1;
    line(
      [
        [originX, originY - 9],
        [originX, originY + 9],
      ],
      "soft",
      2,
    );
    line(
      [
        [16, height - 16],
        [16, height - 12],
        [16 + cell, height - 12],
        [16 + cell, height - 16],
      ],
      "soft",
      1,
    );
    pen.fillStyle = colour("soft");
    pen.fillText(step < 1 ? `${Math.round(step * 1000) / 10} cm` : `${step} m`, 21, height - 18);

    const tone = this.#isLive ? "accent" : "faint";
    const path = [...this.#trail, here];
    let start = 0;
    path.forEach(([x, y], index) => {
      const next = path[index + 1];
      if (next && Math.hypot(next[0] - x, next[1] - y) < JUMP) return;
      line(path.slice(start, index + 1).map(place), tone, 2.5);
      start = index + 1;
    });

    if (this.#goal) {
      const [x, y] = place(this.#goal);
      pen.setLineDash([2, 6]);
      line([place(here), [x, y]], "soft", 1.5);
      pen.setLineDash([]);
      pen.beginPath();
      pen.arc(x, y, 7, 0, 2 * Math.PI);
      pen.stroke();
    }
    if (this.#pose) {
      const [x, y] = place(here);
      const size = Math.max(robot.track * scale, 20) / 20;
      pen.translate(x, y);
      pen.rotate(-this.#pose.heading);
      pen.scale(size, size);
      for (const side of [-10, 10])
        line(
          [
            [-3.5, side],
            [3.5, side],
          ],
          "ink",
          3.5,
        );
      pen.beginPath();
      pen.roundRect(-9, -7.5, 21, 15, [3, 7.5, 7.5, 3]);
      pen.fillStyle = colour(tone);
      pen.fill();
      line(
        [
          [1, -3.5],
          [5.5, 0],
          [1, 3.5],
        ],
        "card",
        1.8,
      );
    }

    const invitation = this.#drive.enabled ? "Click the map to send the robot there" : "";
    setText(byId("map-hint"), this.#isLive ? invitation : "No position from the robot");
    this.#canvas.classList.toggle("sends", this.#drive.enabled);
  }
}
