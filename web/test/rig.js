// Starts nodes and a browser for the tests and the screenshots.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";

const BINARY = resolve(process.env.TRUNDLE_BIN ?? join(import.meta.dirname, "../../target/debug/trundle"));
/** Only keeps a failure from hanging. */
const PATIENCE_MS = 60_000;

/** Polls until `probe` gives something. */
export async function until(what, probe) {
  for (const giveUp = Date.now() + PATIENCE_MS; Date.now() < giveUp; await sleep(50)) {
    const found = await probe();
    if (found) return found;
  }
  throw new Error(`gave up waiting for ${what}`);
}

/** A running `trundle`, in a folder of its own. */
export class Node {
  folder = mkdtempSync(join(tmpdir(), "trundle-"));
  output = "";

  constructor(token) {
    this.token = token;
  }

  static demo() {
    return new Node().start(["demo", "--http-port", "0", "--mqtt-port", "0"]);
  }

  /** A node with no robot, whose source `probe` polls what `setReading` last wrote. */
  static sensorBox(reading, token) {
    const node = new Node(token);
    node.setReading(reading);
    return node.startSensorBox("127.0.0.1:0");
  }

  startSensorBox(listen) {
    const config = `
      node = { id = "greenhouse", state_dir = "state" }
      http = { listen = "${listen}" }
      source.probe.poll = { path = "reading", format = "json", period = "100ms" }
      pipeline.changes = { from = "probe", steps = [{ on_change = { fields = { temperature = 0.5 } } }] }`;
    writeFileSync(join(this.folder, "node.toml"), config);
    return this.start(["run", "--config", "node.toml"]);
  }

  setReading(text) {
    writeFileSync(join(this.folder, "next"), text);
    renameSync(join(this.folder, "next"), join(this.folder, "reading"));
  }

  async start(command) {
    const env = { ...process.env, TRUNDLE_HTTP_TOKEN: this.token };
    this.output = "";
    this.process = spawn(BINARY, command, { cwd: this.folder, env });
    this.exited = once(this.process, "exit");
    for (const pipe of [this.process.stdout, this.process.stderr])
      pipe.on("data", (text) => (this.output += text));
    [, this.url] = await until("the node to listen", () => {
      if (this.process.exitCode !== null) throw new Error(`the node exited:\n${this.output}`);
      return this.output.match(/listening on (\S+)\n/);
    });
    return this;
  }

  async kill() {
    this.process.kill("SIGCONT");
    this.process.kill("SIGTERM");
    await this.exited;
  }

  async remove() {
    await this.kill();
    rmSync(this.folder, { recursive: true });
  }

  fetch(path, options) {
    return fetch(this.url + path, { ...options, headers: { Authorization: `Bearer ${this.token}` } });
  }

  async command(name, parameters = {}) {
    return (
      await this.fetch(`/api/cmd/${name}`, { method: "POST", body: JSON.stringify(parameters) })
    ).json();
  }

  /** The fields of a stream's next record. */
  async next(stream) {
    let text = "";
    for await (const chunk of (await this.fetch(`/api/streams/${stream}`)).body) {
      text += Buffer.from(chunk);
      if (text.includes("\n")) return JSON.parse(text.split("\n")[0]).data;
    }
  }

  async stream(name) {
    const { streams } = await (await this.fetch("/api/graph")).json();
    return streams?.find((stream) => stream.name === name);
  }
}

export function launchBrowser() {
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  return chromium.launch({ executablePath, args: ["--disable-gpu"] });
}

/** Opens a page, and lists in `faults` whatever its scripts throw or its security policy blocks. */
export async function openPage(browser, url, options = {}) {
  const page = await browser.newPage({ viewport: { width: 1100, height: 700 }, ...options });
  const faults = [];
  page.setDefaultTimeout(PATIENCE_MS);
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on(
    "console",
    (message) => /Content Security|Trusted/.test(message.text()) && faults.push(message.text()),
  );
  await page.goto(url);
  return { page, faults };
}

export const linkIs = (page, state) => page.locator(`body[data-link=${state}]`).waitFor();
