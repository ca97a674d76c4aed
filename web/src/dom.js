// Builds and updates the page. Text only ever goes in as text, never as markup.

/** @typedef {Record<string, string | number>} Attributes */

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {(Node | string)[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {(Node | string)[]} children
 */
export const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

/**
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {(Node | string)[]} children
 */
export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/**
 * Leaves equal text alone, so that it can be selected and is not read aloud again.
 * @param {Element} element
 * @param {string} text
 */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/**
 * Replaces only the children that differ, for the same reasons.
 * @param {Element} parent
 * @param {Element[]} children
 */
export function setChildren(parent, children) {
  children.forEach((child, index) => {
    const old = parent.children[index];
    if (!old) parent.append(child);
    else if (!old.isEqualNode(child)) old.replaceWith(child);
  });
  while (parent.children.length > children.length) parent.lastElementChild?.remove();
}

/**
 * @param {HTMLElement} gauge
 * @param {number} share
 */
export function setShare(gauge, share) {
  gauge.style.setProperty("--share", share.toFixed(2));
  return gauge;
}

let toastTimer = 0;

/** @param {string} text */
export function toast(text) {
  const element = byId("toast");
  element.textContent = text;
  element.hidden = false;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (element.hidden = true), 5000);
}

/**
 * Clears a canvas for drawing in CSS pixels. Gives nothing if it is out of sight.
 * @param {HTMLElement} element
 */
export function beginDrawing(element) {
  const canvas = /** @type {HTMLCanvasElement} */ (element);
  const { width, height, top, bottom } = canvas.getBoundingClientRect();
  const pen = canvas.getContext("2d");
  if (!pen || !width || bottom < 0 || top > innerHeight) return;
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const style = getComputedStyle(canvas);
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `11px ${style.fontFamily}`;
  pen.lineJoin = pen.lineCap = "round";
  /** @param {string} name */
  const colour = (name) => style.getPropertyValue(`--${name}`);
  /**
   * @param {number[][]} points
   * @param {string} name
   * @param {number} thickness
   */
  const line = (points, name, thickness) => {
    pen.beginPath();
    for (const [x, y] of points) pen.lineTo(x, y);
    pen.strokeStyle = colour(name);
    pen.lineWidth = thickness;
    pen.stroke();
  };
  return { pen, width, height, colour, line };
}
