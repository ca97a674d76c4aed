// Starts and stops recording, and offers the recordings for download.

/** @import { Link } from "./link.js" */
/** @import { Health, Recording } from "./types.js" */
import { byId, html, setChildren, setText, toast } from "./dom.js";
import { bytes } from "./format.js";

const REFRESH_MS = 5000;

export class Recordings {
  #link;
  #isOn = false;
  #listedAt = -Infinity;

  /** @param {Link} link */
  constructor(link) {
    this.#link = link;
    byId("record").onclick = async () => {
      await link.command("record", { on: !this.#isOn });
      this.#listedAt = -Infinity;
    };
    // A link cannot carry the token.
    byId("recordings").onclick = (event) => {
      if (!link.token || !(event.target instanceof HTMLAnchorElement)) return;
      event.preventDefault();
      const { href, download } = event.target;
      this.#download(href, download).catch(({ message }) => toast(`Cannot download ${download}: ${message}`));
    };
  }

  /** @param {Health} health */
  update(health) {
    this.#isOn = health.checks.recording?.detail.startsWith("on") ?? false;
    byId("record").ariaPressed = String(this.#isOn);
    setText(byId("record"), this.#isOn ? "Stop recording" : "Record");
    if (performance.now() - this.#listedAt > REFRESH_MS) this.#list();
  }

  async #list() {
    this.#listedAt = performance.now();
    const options = { signal: AbortSignal.timeout(REFRESH_MS) };
    const response = await this.#link.fetch("api/recordings", options).catch(() => undefined);
    if (!response?.ok) return;
    /** @type {Recording[]} */
    const recordings = await response.json();
    const items = recordings.map(({ name, size, modified }) => {
      const anchor = html("a", { href: `api/recordings/${encodeURIComponent(name)}`, download: name }, name);
      const when = new Date(modified).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
      return html("li", {}, html("span", {}, anchor), html("small", { title: when }, bytes(size)));
    });
    setChildren(byId("recordings"), items);
  }

  /**
   * @param {string} path
   * @param {string} name
   */
  async #download(path, name) {
    toast(`Fetching ${name}…`);
    const response = await this.#link.fetch(path);
    if (!response.ok) throw new Error((await response.json()).error);
    const href = URL.createObjectURL(await response.blob());
    html("a", { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }
}
