// The pose in figures, the compass, the wheel speeds and the line sensors.

/** @import { Line, Odometry, Robot } from "./types.js" */
import { byId, setShare, setText } from "./dom.js";
import { fixed } from "./format.js";

/** A 10-bit converter's range, unless a reading shows that it is wider. */
let fullReading = 1023;

/**
 * @param {Odometry | undefined} pose
 * @param {Robot} robot
 */
export function showOdometry(pose, { track, max_speed }) {
  for (const id of ["pose", "compass", "wheels"]) byId(id).classList.toggle("stale", !pose);
  if (!pose) return;
  const degrees = (pose.heading * 180) / Math.PI;
  const [left, right] = [-1, 1].map((side) => pose.linear + (side * pose.angular * track) / 2);
  setText(byId("pose-x"), `${fixed(pose.x, 2)} m`);
  setText(byId("pose-y"), `${fixed(pose.y, 2)} m`);
  setText(byId("pose-speed"), `${fixed(pose.linear, 2)} m/s`);
  setText(byId("pose-distance"), `${fixed(pose.distance, 1)} m`);
  setText(byId("heading"), `${fixed(degrees, 0)}°`);
  byId("needle").setAttribute("transform", `rotate(${-degrees})`);
  setText(byId("wheel-speeds"), `${fixed(left, 2)}  ${fixed(right, 2)}`);
  setShare(byId("wheel-left"), left / max_speed);
  setShare(byId("wheel-right"), right / max_speed);
}

/** @param {Line | undefined} line */
export function showLine(line) {
  byId("line").classList.toggle("stale", !line);
  if (!line) return setText(byId("line-position"), "no data");
  fullReading = Math.max(fullReading, line.left, line.middle, line.right);
  for (const sensor of /** @type {const} */ (["left", "middle", "right"])) {
    setShare(byId(`line-${sensor}`), line[sensor] / fullReading);
  }
  const side =
    Math.abs(line.position) < 0.25 ? "centred" : line.position > 0 ? "to the left" : "to the right";
  setText(byId("line-position"), line.lost ? "not seen" : side);
}
