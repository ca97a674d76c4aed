// The dashboard in headless Chromium, against the built binary.

import assert from "node:assert/strict";
import { after, afterEach, before, beforeEach, describe, test } from "node:test";
import { Node, launchBrowser, linkIs, openPage, until } from "./rig.js";

let browser, node, page, faults;

before(async () => (browser = await launchBrowser()));
after(() => browser.close());

async function open(options, path = "") {
  ({ page, faults } = await openPage(browser, node.url + path, options));
}

async function close() {
  await page.close();
  assert.deepEqual(faults, []);
}

const button = (name) => page.getByRole("button", { name, exact: true });
const shows = (selector, hasText) => page.locator(selector, { hasText }).first().waitFor();

describe("the demo robot", () => {
  const speed = async () => (await node.next("odometry")).linear;
  const atRest = () =>
    until("the robot to rest", async () => {
      const { linear, angular } = await node.next("odometry");
      return linear === 0 && angular === 0;
    });
  /** A wheel that has all but stopped may still give a last tick. */
  const staysAtRest = async () => {
    for (let frames = 0; frames < 50; frames++) assert.ok((await speed()) < 0.03);
  };
  /** Acts until the robot moves forwards. On a busy machine a first try may rightly be refused as late. */
  const setOff = (act) =>
    until("the robot to move", async () => {
      await act();
      for (let frames = 0; frames < 200; frames++) if ((await speed()) > 0.05) return true;
    });
  const holdForward = () =>
    setOff(async () => {
      await page.keyboard.up("ArrowUp");
      await page.keyboard.down("ArrowUp");
    });
  /** Gives the reason that the hub hears for the end of the motion. */
  const endOfMotion = async (act) => {
    node.output = "";
    await act();
    await atRest();
    return (await until("the event", () => node.output.match(/"motion_ended".*"reason":"(\w+)"/)))[1];
  };
  /** A pause of half a second lets a `drive` lapse before the page can stop it, so that is tried again. */
  const stopsOn = (hold, letGo) =>
    until("a stop from the page", async () => {
      await hold();
      return (await endOfMotion(letGo)) === "stopped";
    });

  before(async () => {
    node = await Node.demo();
    await setOff(() => {});
  });
  after(() => node.remove());
  beforeEach(async () => {
    await node.command("release");
    await node.command("stop");
    await atRest();
    await open({ hasTouch: true });
    await linkIs(page, "live");
  });
  afterEach(close);

  test("drives while a key is held, and stops on release", async () => {
    await stopsOn(holdForward, () => page.keyboard.up("ArrowUp"));
  });

  test("stops when the page loses focus, and a key still held does not start it again", async () => {
    await stopsOn(holdForward, () => page.evaluate(() => dispatchEvent(new Event("blur"))));
    await page.keyboard.down("ArrowUp");
    await staysAtRest();
  });

  test("drives by touch, and stops when the finger lifts", async () => {
    const screen = await page.context().newCDPSession(page);
    const touch = (type, touchPoints) => screen.send("Input.dispatchTouchEvent", { type, touchPoints });
    const { x, y, width } = await page.locator("#pad").boundingBox();
    const finger = [{ x: x + width / 2, y: y + 10 }];
    let isDown = false;
    const lift = async () => {
      if (isDown) await touch("touchEnd", []);
      isDown = false;
    };
    const press = async () => {
      await lift();
      await touch("touchStart", finger);
      isDown = true;
    };
    await stopsOn(() => setOff(press), lift);
  });

  test("goes towards a click on the map, and stops when the page closes", async () => {
    await node.command("set_pose", { x: 0, y: 0, heading: 0 });
    await button("Zoom out").click({ clickCount: 6 });
    const map = page.locator("#map");
    const { width, height } = await map.boundingBox();
    await setOff(() => map.click({ position: { x: width - 10, y: height / 2 } }));
    await until("the robot to be on its way", async () => (await node.next("odometry")).x > 0.05);
    // Unlike a `drive`, this motion would not lapse by itself.
    assert.equal(await endOfMotion(() => page.close()), "link_down");
  });

  test("latches and releases the emergency stop", async () => {
    await until("a long move", async () => (await node.command("move", { distance: 100 })).ok);
    await setOff(() => {});
    await button("Emergency stop").click();
    await shows("#latched", "Emergency stop engaged");
    await atRest();
    assert.match((await node.command("move", { distance: 1 })).error, /emergency stop/);
    assert.ok(await button("Follow line").isDisabled());
    await shows("#events", "Emergency stop engaged");

    await until("the release", async () => {
      await page.locator("#release").dispatchEvent("click");
      return (await node.command("ping")).estop === false;
    });
    await page.locator("#latched").waitFor({ state: "hidden" });
    await holdForward();
  });

  test("changes a poll rate and pauses a pipeline", async () => {
    const rate = async () => parseFloat(await page.locator("[data-stream=pose] .figure").first().innerText());
    await until("a long drive", async () => (await node.command("move", { distance: 100 })).ok);
    await until("the first rate", async () => (await rate()) > 4);
    await page.getByLabel("Period of pose").fill("1000");
    await page.keyboard.press("Enter");
    await until("the node to have the period", async () => (await node.stream("pose"))?.period_ms === 1000);
    await until("the rate to fall", async () => (await rate()) < 2);

    await button("Pause pose").click();
    await until("the pause", async () => (await node.stream("pose"))?.paused);
    await button("Start pose").click();
    await until("the start", async () => (await node.stream("pose"))?.paused === false);
  });

  test("keeps the emergency stop in view and never scrolls sideways, down to 320×240", async () => {
    for (const [width, height] of [
      [1100, 700],
      [390, 780],
      [320, 240],
    ]) {
      await page.setViewportSize({ width, height });
      const tabs = await page.locator("nav button:visible").all();
      for (const tab of [undefined, ...tabs]) {
        await tab?.click();
        await page.evaluate(() => scrollTo(0, document.body.scrollHeight));
        const stop = await button("Emergency stop").boundingBox();
        assert.ok(stop.y >= 0 && stop.y + stop.height <= height && stop.x + stop.width <= width);
        assert.ok((await page.evaluate(() => document.documentElement.scrollWidth)) <= width);
      }
    }
  });

  test("does not pass off a silent node as live, and stays at rest when it is back", async () => {
    await holdForward();
    node.process.kill("SIGSTOP");
    try {
      await linkIs(page, "stale");
      await shows("#status", "Offline");
      assert.ok(await button("Follow line").isDisabled());
    } finally {
      node.process.kill("SIGCONT");
    }
    await linkIs(page, "live");
    await atRest();
    await page.keyboard.down("ArrowUp");
    await staysAtRest();
  });
});

describe("a sensor box", () => {
  const TOKEN = "a/token+for=the-tests";
  const MARKUP = "<img src=x onerror=document.title=1>";

  before(async () => (node = await Node.sensorBox(JSON.stringify({ temperature: 21, [MARKUP]: 7 }), TOKEN)));
  after(() => node.remove());
  afterEach(close);

  test("asks for its token, and then shows no robot controls", async () => {
    await open();
    const logIn = async (token) => {
      await page.getByLabel("Token").fill(token);
      await button("Connect").click();
    };
    await logIn("not-the-right-token");
    await shows("#wrong-token", "wrong");
    await logIn(TOKEN);
    await shows("#streams", "probe");
    for (const id of ["#estop", "#pad", "#map", "#login"]) assert.ok(await page.locator(id).isHidden(), id);
  });

  test("shows markup in a field's name and in a rejected line as text", async () => {
    await open({}, `/#token=${TOKEN}`);
    await page.getByLabel("Field", { exact: true }).selectOption({ label: MARKUP });
    await page.getByLabel("Stream", { exact: true }).selectOption("probe");
    await shows(".legend", "probe: 7");
    node.setReading(MARKUP);
    await shows("[data-stream=probe] .quote", MARKUP);
    assert.equal(await page.locator("main img").count(), 0);
    assert.equal(await page.title(), "greenhouse · Trundle");
    assert.ok(!page.url().includes("token"));
  });

  test("reconnects by itself after the node restarts", async () => {
    await open({}, `/#token=${TOKEN}`);
    await linkIs(page, "live");
    await node.kill();
    await shows("#offline", "Reconnecting");
    node.setReading('{"temperature":33}');
    await node.startSensorBox(new URL(node.url).host);
    await page.getByLabel("Stream", { exact: true }).selectOption("probe");
    await page.getByLabel("Field", { exact: true }).selectOption("temperature");
    await shows(".legend", "probe: 33");
    assert.ok(await page.locator("#offline").isHidden());
  });
});
