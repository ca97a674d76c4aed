// Driving by hand. The robot moves only while a key or the joystick is held.

/** @import { Link } from "./link.js" */
import { byId } from "./dom.js";
import { fixed } from "./format.js";

/** Several renewals fit in the 500 ms after which the node lets a `drive` lapse. */
const RENEW_MS = 100;
/** The share of the speed that full steering gives each wheel. */
const STEERING = 0.6;
/** The joystick's centre, in which a resting thumb does nothing. */
const DEAD_ZONE = 0.12;
/** Rightward and forward, by the key's position, so that every keyboard layout works. */
const KEYS = new Map([
  ["ArrowUp", [0, 1]],
  ["KeyW", [0, 1]],
  ["ArrowDown", [0, -1]],
  ["KeyS", [0, -1]],
  ["ArrowLeft", [-1, 0]],
  ["KeyA", [-1, 0]],
  ["ArrowRight", [1, 0]],
  ["KeyD", [1, 0]],
]);

export class Drive {
  /** Whether the robot would obey a motion now. */
  enabled = false;

  #link;
  #pad = byId("pad");
  #slider = /** @type {HTMLInputElement} */ (byId("speed"));
  /** @type {Map<string, number[]>} what is held: keys by their code, and the joystick */
  #held = new Map();
  #renewal = 0;

  /** @param {Link} link */
  constructor(link) {
    this.#link = link;
    this.#listenToKeys();
    this.#listenToJoystick();
    for (const loss of ["blur", "pagehide", "contextmenu"]) addEventListener(loss, () => this.#letGo());
    document.addEventListener("visibilitychange", () => this.#letGo());

    const showSpeed = () => (byId("speed-shown").textContent = `${fixed(this.speed, 2)} m/s`);
    this.#slider.oninput = showSpeed;
    // Or the arrow keys would go on moving the slider.
    this.#slider.onpointerup = () => this.#slider.blur();
    link.on("hello", showSpeed);
    byId("follow").onclick = () => link.move("follow_line", { speed: this.speed });
    byId("home").onclick = () => link.move("goto", { x: 0, y: 0, heading: 0, speed: this.speed });
    byId("stop").onclick = () => link.command("stop");
  }

  /** The chosen speed, a hair under its share of `max_speed` so that rounding cannot exceed that. */
  get speed() {
    return this.#slider.valueAsNumber * (this.#link.hello?.robot?.max_speed ?? 0) * 0.9999;
  }

  /** @param {boolean} enabled */
  enable(enabled) {
    this.enabled = enabled;
    this.#pad.classList.toggle("disabled", !enabled);
    for (const id of ["follow", "home"]) byId(id).toggleAttribute("disabled", !enabled);
    if (!enabled) this.#letGo();
  }

  #listenToKeys() {
    addEventListener("keydown", (event) => {
      // A shortcut can swallow the release of a key that is held with it.
      if (event.ctrlKey || event.metaKey || event.altKey) return this.#letGo();
      const direction = KEYS.get(event.code);
      const isTyping = event.target instanceof Element && event.target.matches("input, select");
      // With the joystick out of sight, an arrow key means scrolling.
      const { top, bottom } = this.#pad.getBoundingClientRect();
      if (!direction || isTyping || bottom <= 0 || top >= innerHeight) return;
      event.preventDefault();
      // A key still held from before a stop must not start the robot again.
      if (!event.repeat) this.#hold(event.code, direction);
    });
    addEventListener("keyup", (event) => this.#release(event.code));
  }

  #listenToJoystick() {
    const pad = this.#pad;
    /** @param {PointerEvent} event */
    const direction = ({ clientX, clientY }) => {
      const { x, y, width } = pad.getBoundingClientRect();
      const offset = [clientX - x - width / 2, y + width / 2 - clientY].map((part) => part / (width * 0.4));
      const length = Math.hypot(...offset);
      return offset.map((part) => (length < DEAD_ZONE ? 0 : part / Math.max(1, length)));
    };
    pad.onpointerdown = (event) => {
      if (event.button !== 0) return;
      pad.setPointerCapture(event.pointerId);
      this.#hold("joystick", direction(event));
    };
    pad.onpointermove = (event) => {
      if (!this.#held.has("joystick")) return;
      this.#held.set("joystick", direction(event));
      this.#showKnob();
    };
    for (const end of ["pointerup", "pointercancel", "lostpointercapture"]) {
      pad.addEventListener(end, () => this.#release("joystick"));
    }
  }

  /**
   * @param {string} control
   * @param {number[]} direction
   */
  #hold(control, direction) {
    if (!this.enabled) return;
    this.#held.set(control, direction);
    this.#renewal ||= setInterval(() => this.#send(), RENEW_MS);
    this.#send();
  }

  /** @param {string} control */
  #release(control) {
    if (!this.#held.delete(control)) return;
    if (this.#held.size) this.#send();
    else this.#letGo();
  }

  /** Stops the robot if this page was driving it. Another's motion is left alone. */
  #letGo() {
    if (!this.#renewal) return;
    clearInterval(this.#renewal);
    this.#renewal = 0;
    this.#held.clear();
    this.#showKnob();
    this.#link.command("stop");
  }

  #direction() {
    const held = [...this.#held.values()];
    return [0, 1].map((axis) =>
      Math.max(
        -1,
        Math.min(
          1,
          held.reduce((sum, one) => sum + one[axis], 0),
        ),
      ),
    );
  }

  #showKnob() {
    const [right, forward] = this.#direction();
    const length = Math.max(1, Math.hypot(right, forward));
    this.#pad.style.setProperty("--x", String(right / length));
    this.#pad.style.setProperty("--y", String(-forward / length));
  }

  #send() {
    this.#showKnob();
    const [right, forward] = this.#direction();
    const turn = -right * STEERING;
    const speed = this.speed / Math.max(1, Math.abs(forward) + Math.abs(turn));
    const track = this.#link.hello?.robot?.track ?? Infinity;
    this.#link.move("drive", { linear: forward * speed, angular: (2 * turn * speed) / track });
  }
}
