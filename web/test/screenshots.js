// Saves every view at every size to target/screenshots, to be looked at.

import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Node, launchBrowser, linkIs, openPage } from "./rig.js";

const SIZES = { desktop: [1280, 860], phone: [390, 780], robot: [320, 240] };
const FOLDER = join(import.meta.dirname, "../../target/screenshots");

async function capture(page, name) {
  const tabs = await page.locator("nav button:visible").all();
  for (const colorScheme of ["light", "dark"]) {
    await page.emulateMedia({ colorScheme });
    for (const tab of tabs.length ? tabs : [undefined]) {
      await tab?.click();
      await sleep(700);
      const view = (await tab?.getAttribute("value")) ?? "top";
      await page.screenshot({ path: join(FOLDER, `${name}-${colorScheme}-${view}.png`) });
    }
    if (!tabs.length)
      await page.screenshot({ path: join(FOLDER, `${name}-${colorScheme}.png`), fullPage: true });
  }
}

const browser = await launchBrowser();
const nodes = { demo: await Node.demo(), box: await Node.sensorBox('{"temperature":21}') };
const weather = setInterval(() => {
  const temperature = 21 + 2 * Math.sin(Date.now() / 2000) + Math.random() * 0.3;
  nodes.box.setReading(Math.random() < 0.02 ? "Sensor timeout" : JSON.stringify({ temperature }));
}, 100);
try {
  for (const [name, node] of Object.entries(nodes)) {
    const { page } = await openPage(browser, node.url);
    await linkIs(page, "live");
    await sleep(8000);
    await node.command("poll_rate", { stream: "pose", period_ms: 500 });
    await sleep(6000);
    for (const [size, [width, height]] of Object.entries(SIZES)) {
      await page.setViewportSize({ width, height });
      await capture(page, `${name}-${size}`);
    }
    await page.close();
  }
} finally {
  clearInterval(weather);
  await Promise.all([browser.close(), ...Object.values(nodes).map((node) => node.remove())]);
}
