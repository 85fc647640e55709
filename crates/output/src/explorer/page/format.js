// Amounts as people read them. They match those of the text report.

/** @param {number} number */
export function count(number) {
  return Math.round(number).toLocaleString("en-US");
}

/**
 * @param {number} part
 * @param {number} total
 */
export function percent(part, total) {
  return `${(total > 0 ? (100 * part) / total : 0).toFixed(2)}%`;
}

/**
 * @param {number} weight
 * @param {string} unit
 */
export function amount(weight, unit) {
  /** @type {Record<string, [size: number, digits: number, name: string][]>} */
  const steps = {
    nanoseconds: [[1e9, 2, "s"], [1e6, 1, "ms"], [1e3, 0, "µs"]],
    bytes: [[1e9, 2, "GB"], [1e6, 1, "MB"], [1e3, 1, "kB"], [1, 0, "bytes"]],
  };
  const step = steps[unit]?.find(([size]) => weight >= size) ?? steps[unit]?.at(-1);
  if (step) return `${(weight / step[0]).toFixed(step[1])} ${step[2]}`;
  if (unit === "millionths") return String(weight / 1e6);
  return unit === "unknown" ? count(weight) : `${count(weight)} ${unit}`;
}
