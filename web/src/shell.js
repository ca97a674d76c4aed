// What surrounds the panels: the theme, the tabs and the login.

/** @import { Link } from "./link.js" */
/** @import { Robot } from "./types.js" */
import { byId } from "./dom.js";

const THEME_KEY = "trundle-theme";

/** @param {string} selector */
const all = (selector) => /** @type {HTMLElement[]} */ ([...document.querySelectorAll(selector)]);
const tabs = /** @type {HTMLButtonElement[]} */ (all("nav button"));

/** Follows the system until the button asks for the other theme. */
export function setUpTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const usual = () => (system.matches ? "dark" : "light");
  const { dataset } = document.documentElement;
  const apply = () => (dataset.theme = localStorage.getItem(THEME_KEY) ?? usual());
  byId("theme").onclick = () => {
    const other = dataset.theme === "dark" ? "light" : "dark";
    if (other === usual()) localStorage.removeItem(THEME_KEY);
    else localStorage.setItem(THEME_KEY, other);
    apply();
  };
  system.onchange = apply;
  apply();
}

/** @param {HTMLButtonElement} chosen */
function showTab(chosen) {
  for (const tab of tabs) tab.ariaCurrent = String(tab === chosen);
  for (const panel of all("[data-tab]"))
    panel.classList.toggle("current", panel.dataset.tab === chosen.value);
  scrollTo(0, 0);
}

export function setUpTabs() {
  for (const tab of tabs) tab.onclick = () => showTab(tab);
}

/** @param {Robot | null} robot */
export function showPanelsFor(robot) {
  for (const element of all("main, nav")) element.hidden = false;
  for (const element of all(".robot")) element.hidden = !robot;
  for (const element of all(".mover")) element.hidden = !robot?.can_move;
  const shown = tabs.filter(({ hidden }) => !hidden);
  if (!shown.some(({ ariaCurrent }) => ariaCurrent === "true")) showTab(shown[0]);
}

/** @param {Link} link */
export function setUpLogin(link) {
  const input = /** @type {HTMLInputElement} */ (byId("token"));
  // For a screen with no keyboard. A browser sends no fragment over the network.
  const [, given] = location.hash.match(/^#token=(.+)/) ?? [];
  if (given) {
    link.logIn(given);
    history.replaceState(null, "", location.pathname);
  }
  byId("login").onsubmit = (event) => {
    event.preventDefault();
    link.logIn(input.value.trim());
    input.value = "";
  };
  link.on("state", (state) => {
    if (state === "connecting") return;
    byId("login").hidden = state !== "locked";
    byId("wrong-token").hidden = !link.token;
    if (state !== "locked") return;
    for (const element of all("main, nav, .mover")) element.hidden = true;
    input.focus();
  });
}
