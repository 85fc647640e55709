// Making elements. Text only ever goes in as text nodes, so no name can become markup.

import { address, choice, numericChoice } from "./view.js";

/**
 * @typedef {Node | string | false | null | undefined} Child
 *
 * @typedef {object} Cell
 * @property {string} text
 * @property {number | null} [value] The number that it shows.
 * @property {number} [bar] How much of its width is filled, from 0 to 1.
 * @property {string} [link]
 * @property {string} [colour] That of a swatch before the text.
 * @property {string} [kind] A class of `style.css`.
 */

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} heading
 * @property {(row: Row) => Cell} cell
 * @property {(row: Row) => number} [value] What a column of numbers is sorted by.
 */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number | boolean | null | undefined>} attributes
 * @param {Child[]} children
 */
export function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value !== null && value !== undefined) made.setAttribute(name, String(value));
  }
  for (const child of children) if (child) made.append(child);
  return made;
}

/** @param {string} why */
export function nothing(why) {
  return element("p", { class: "empty" }, why);
}

/** @param {string} colour */
function swatch(colour) {
  return element("span", { class: "swatch", style: `background: ${colour}` });
}

/** @param {Iterable<[name: string, colour: string]>} entries */
export function legend(entries) {
  const items = [...entries].map(([name, colour]) => element("span", {}, swatch(colour), name));
  return element("div", { class: "legend" }, ...items);
}

/**
 * Sizes a canvas for the screen's density, and gives its context, in which a unit is a CSS pixel.
 * @param {HTMLCanvasElement} canvas
 * @param {number} height
 */
export function clearCanvas(canvas, height) {
  canvas.style.height = `${height}px`;
  [canvas.width, canvas.height] = [canvas.clientWidth * devicePixelRatio, height * devicePixelRatio];
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = "12px system-ui, sans-serif";
  return context;
}

/** @param {string} name A colour of `style.css`. */
export function themeColour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

/**
 * @param {Cell} cell
 * @param {boolean} isNumber
 */
function tableCell({ text, value, bar, link, colour, kind }, isNumber) {
  const style = bar ? `background: linear-gradient(to left, var(--bar) ${100 * bar}%, transparent 0)` : null;
  const content = link ? element("a", { href: link }, text) : text;
  return element("td", { class: isNumber ? "number" : kind, "data-value": value, style }, colour && swatch(colour), content);
}

/**
 * @template Row
 * @param {string} title
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 * @param {{limit?: number, isSortable?: boolean, isChosen?: (row: Row) => boolean}} options
 */
export function table(title, columns, rows, { limit = Infinity, isSortable = false, isChosen } = {}) {
  const sorted = isSortable ? columns.find((column) => column.heading === choice("sort")) : undefined;
  if (sorted) {
    const { value, cell } = sorted;
    rows = rows.toSorted((a, b) => (value ? value(b) - value(a) : cell(a).text < cell(b).text ? -1 : 1));
  }
  const headings = columns.map((column) => {
    const { heading, value } = column;
    const order = column === sorted && (value ? "descending" : "ascending");
    const link = isSortable && element("a", { href: address({ sort: heading }) }, heading, order && " ▾");
    return element("th", { class: value && "number", "aria-sort": order }, link || heading);
  });
  const shown = rows.slice(0, limit * Math.max(1, numericChoice("rows") ?? 1));
  const body = element("tbody");
  for (const row of shown) {
    const cells = columns.map(({ cell, value }) => tableCell(cell(row), Boolean(value)));
    body.append(element("tr", { class: isChosen?.(row) && "chosen" }, ...cells));
  }
  const more = address({ rows: 4 * Math.max(1, numericChoice("rows") ?? 1) });
  return element(
    "section", {},
    element("h2", {}, title),
    element("table", { "aria-label": title }, element("thead", {}, element("tr", {}, ...headings)), body),
    shown.length < rows.length && element("a", { href: more }, `Show more of the other ${rows.length - shown.length}`),
  );
}

/**
 * A table whose cells came ready with the page.
 * @param {import("./data.js").PlainTable} plain
 * @param {{limit?: number, isSortable?: boolean}} options
 */
export function plainTable({ title, headings, rows }, options) {
  /** @type {Column<import("./data.js").PlainCell[]>[]} */
  const columns = headings.map((heading, at) => ({
    heading,
    cell: (row) => ({ text: row[at][0], value: row[at][1], kind: heading.endsWith("verdict") ? row[at][0] : undefined }),
    value: typeof rows[0]?.[at][1] === "number" ? (row) => row[at][1] ?? 0 : undefined,
  }));
  return table(title, columns, rows, options);
}
