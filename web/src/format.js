// Numbers and times as people read them.

/**
 * Never shows a negative zero.
 * @param {number} value
 * @param {number} digits
 */
export const fixed = (value, digits) => Number(value.toFixed(digits)).toFixed(digits).replace("-", "−");

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} value */
export const count = (value) => COMPACT.format(value);

/** @param {number} value */
export const rate = (value) => (value > 0 && value < 9.95 ? value.toFixed(1) : count(Math.round(value)));

/** @param {number} size */
export function bytes(size) {
  const power = Math.min(3, Math.floor(Math.log10(Math.max(size, 1)) / 3));
  const scaled = size / 1000 ** power;
  return `${scaled.toFixed(power && scaled < 100 ? 1 : 0)} ${["B", "kB", "MB", "GB"][power]}`;
}

/**
 * Rounds down, so that 100% means all.
 * @param {number} share
 */
export const percent = (share) => `${Math.floor(share * 100)}%`;

/** @param {number} ms */
export function duration(ms) {
  const seconds = Math.floor(ms / 1000);
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.floor(seconds / 3600)} h` : `${Math.floor(seconds / 86400)} days`;
}

/** @param {object[]} steps each a table with its name as the one key */
export const stepNames = (steps) => steps.flatMap((step) => Object.keys(step));

/** @param {string} text */
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/**
 * The least of 1, 2, 5, 10, 20… times a power of ten that is at least `least`.
 * @param {number} least
 */
export function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
}
