// The connection to the node. It reconnects by itself, and knows how old its news is.

/** @import { Hello, Message, Messages, Reply, Wanted } from "./types.js" */
import { toast } from "./dom.js";
import { sentence } from "./format.js";

/** News older than this is not live. A motion is void this long after the news that prompted it. */
const STALE_MS = 1000;
const GIVE_UP_MS = 5000;
const RETRY_MS = 1000;
/** How fast the two clocks may drift apart, for each tick. */
const DRIFT_MS = 0.05;
const TOKEN_KEY = "trundle-token";

/** @typedef {"connecting" | "locked" | "live" | "stale"} State */
/** @typedef {Messages & { state: State }} Topics */

export class Link {
  /** @type {State} */
  state = "connecting";
  /** @type {Hello | undefined} */
  hello;
  /** The node's clock at its latest tick. */
  uptime = 0;
  token = localStorage.getItem(TOKEN_KEY) ?? "";

  /** @type {WebSocket | undefined} */
  #socket;
  #openedAt = 0;
  /** The node's clock less ours, as the quickest tick showed it. */
  #offset = -Infinity;
  #freshAt = -Infinity;
  #bus = new EventTarget();
  /** @type {Map<string, (reply: Reply) => void>} */
  #awaited = new Map();
  /** @type {Map<string, Wanted>} */
  #wanted = new Map();

  start() {
    this.#connect();
    setInterval(() => this.#check(), 200);
  }

  /** Milliseconds since the node said what the page now shows. */
  get age() {
    return performance.now() - this.#freshAt;
  }

  /**
   * @template {keyof Topics} Topic
   * @param {Topic} topic
   * @param {(news: Topics[Topic]) => void} listener
   */
  on(topic, listener) {
    this.#bus.addEventListener(topic, (event) => listener(/** @type {CustomEvent} */ (event).detail));
  }

  /** @param {string} token */
  logIn(token) {
    this.token = token;
    localStorage.setItem(TOKEN_KEY, token);
    this.#setState("connecting");
  }

  /**
   * Says which streams one panel needs.
   * @param {string} panel
   * @param {Wanted} wanted
   */
  want(panel, wanted) {
    this.#wanted.set(panel, wanted);
    this.#subscribe();
  }

  /**
   * Sends a command, and shows a refusal. Nothing is kept for a later connection.
   * @param {string} command
   * @param {object} parameters
   */
  async command(command, parameters = {}) {
    const id = crypto.getRandomValues(new Uint32Array(3)).join("-");
    /** @type {Reply} */
    const reply = await new Promise((resolve) => {
      if (this.#send({ command, arguments: { ...parameters, id } })) this.#awaited.set(id, resolve);
      else resolve({ ok: false, error: "not sent: the node is out of reach" });
    });
    if (!reply.ok) toast(sentence(reply.error ?? ""));
    return reply;
  }

  /**
   * Sends a motion that the node refuses if the network holds it up.
   * @param {string} command
   * @param {object} parameters
   */
  move(command, parameters) {
    const deadline = { boot: this.hello?.boot, uptime_ms: this.uptime + STALE_MS };
    return this.command(command, { ...parameters, deadline });
  }

  /** Goes by a request of its own as well, in case the socket is stuck. */
  async emergencyStop() {
    this.#send({ command: "estop" });
    const request = this.fetch("api/cmd/estop", { method: "POST", keepalive: true });
    const timer = setTimeout(() => toast("The node has not confirmed the emergency stop."), STALE_MS);
    if ((await request.catch(() => undefined))?.ok) clearTimeout(timer);
  }

  /**
   * @param {string} path
   * @param {RequestInit} options
   */
  fetch(path, options = {}) {
    return fetch(path, { ...options, headers: this.token ? { Authorization: `Bearer ${this.token}` } : {} });
  }

  #connect() {
    const url = new URL("api/ws", location.href);
    url.protocol = url.protocol.replace("http", "ws");
    const hex = Array.from(this.token, (letter) => letter.charCodeAt(0).toString(16)).join("");
    const socket = new WebSocket(url, ["trundle", `token.${hex}`]);
    socket.onmessage = ({ data }) => this.#receive(JSON.parse(data));
    socket.onclose = () => {
      this.#disconnect();
      this.#askWhetherLocked();
    };
    this.#socket = socket;
    this.#openedAt = performance.now();
    this.#offset = -Infinity;
  }

  /** A browser does not tell a page why a WebSocket was refused. */
  async #askWhetherLocked() {
    const { token } = this;
    const options = { signal: AbortSignal.timeout(GIVE_UP_MS) };
    const response = await this.fetch("api/graph", options).catch(() => undefined);
    if (response?.status === 401 && token === this.token) this.#setState("locked");
  }

  #disconnect() {
    if (!this.#socket) return;
    this.#socket.onmessage = this.#socket.onclose = null;
    this.#socket.close();
    this.#socket = undefined;
    if (this.state === "live") this.#setState("stale");
    for (const answer of this.#awaited.values()) answer({ ok: false, error: "the node did not answer" });
    this.#awaited.clear();
  }

  #check() {
    const sinceOpening = performance.now() - this.#openedAt;
    if (this.state === "live" && this.age > STALE_MS) this.#setState("stale");
    if (Math.min(sinceOpening, this.age) > GIVE_UP_MS) this.#disconnect();
    if (!this.#socket && this.state !== "locked" && sinceOpening > RETRY_MS) this.#connect();
  }

  /** @param {Message} message */
  #receive(message) {
    if (message.type === "hello") {
      this.hello = message;
      this.#subscribe();
    } else if (message.type === "reply") {
      this.#awaited.get(message.id ?? "")?.(message);
      this.#awaited.delete(message.id ?? "");
    } else if (message.type === "tick") {
      this.uptime = message.uptime_ms;
      this.#offset = Math.max(this.uptime - performance.now(), this.#offset - DRIFT_MS);
      this.#freshAt = this.uptime - this.#offset;
      this.#setState(this.age > STALE_MS ? "stale" : "live");
    }
    this.#bus.dispatchEvent(new CustomEvent(message.type, { detail: message }));
  }

  #subscribe() {
    const wanted = [...this.#wanted.values()];
    this.#send({
      subscribe: {
        all: wanted.flatMap(({ all }) => all ?? []),
        newest: wanted.flatMap(({ newest }) => newest ?? []),
      },
    });
  }

  /** @param {object} message */
  #send(message) {
    if (this.#socket?.readyState !== WebSocket.OPEN) return false;
    this.#socket.send(JSON.stringify(message));
    return true;
  }

  /** @param {State} state */
  #setState(state) {
    if (state === this.state) return;
    this.state = state;
    this.#bus.dispatchEvent(new CustomEvent("state", { detail: state }));
  }
}
