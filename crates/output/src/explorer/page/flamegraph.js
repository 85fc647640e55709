// The flamegraph on a canvas. The root is at the top, and only the rows in sight are drawn.

import { clearCanvas, element, legend, themeColour } from "./dom.js";
import { address, choice, choose, searchTest } from "./view.js";

/** @import { Box } from "./boxes.js" */
/** @typedef {{box: Box, left: number, width: number, row: number, above: Placed | null, path: () => number[]}} Placed */

const ROW = 18;
/** Of the boxes above the one that is zoomed to, so many are shown besides the root. */
const ANCESTORS = 3;
const FOUND = "#e04fd8";
const HINT = "Click a box to zoom, or use the arrow keys and Enter. Escape zooms out. Italic is inlined, and pale with ~ is estimated.";

/**
 * The longest form of a name that fits, such as `List.map` for `Stdlib.List.map`.
 * @param {CanvasRenderingContext2D} context
 * @param {string} name
 * @param {string} mark
 * @param {number} room
 */
function fitted(context, name, mark, room) {
  const parts = name.split(/\.(?=[A-Za-z_][^[\]]*(?: \[.*)?$)/);
  const forms = [name, parts.slice(-2).join("."), parts.slice(-1).join("")];
  const whole = forms.find((form) => context.measureText(form + mark).width <= room);
  const letters = Math.floor(room / 7) - 1 - mark.length;
  return whole ? whole + mark : letters < 4 ? "" : `${forms[2].slice(0, letters)}…${mark}`;
}

/**
 * The rows from the root to the box that is zoomed to, each with one box of full width.
 * @param {Box} root
 * @param {number} width
 */
function zoomedRows(root, width) {
  const boxes = [root];
  for (const key of choice("zoom").split(".").filter(Boolean)) {
    const child = boxes[boxes.length - 1].children().find((box) => box.key === Number(key));
    if (!child) break;
    boxes.push(child);
  }
  /** @type {Placed[][]} */
  const rows = [];
  boxes.forEach((box, depth) => {
    const skipped = boxes.length - ANCESTORS - 2;
    if (depth > 0 && depth < skipped) return;
    const shown = depth === skipped && skipped > 1 ? { ...box, name: `… ${skipped - 1} more frames, then ${box.name}` } : box;
    const path = () => boxes.slice(1, depth + 1).map((it) => it.key);
    rows.push([{ box: shown, left: 0, width, row: rows.length, above: rows.at(-1)?.[0] ?? null, path }]);
  });
  return rows;
}

/** @param {Placed[]} row */
function nextRow(row) {
  /** @type {Placed[]} */
  const next = [];
  for (const above of row) {
    let left = above.left;
    for (const box of above.box.children()) {
      const width = (above.width * box.weight) / above.box.weight;
      if (width >= 0.75) next.push({ box, left, width, row: above.row + 1, above, path: () => [...above.path(), box.key] });
      left += width;
    }
  }
  return next;
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Placed} placed
 * @param {number} top
 * @param {boolean} isFound
 */
function drawBox(context, { box, left, width }, top, isFound) {
  const estimated = box.estimated / box.weight >= 0.01 ? box.estimated / box.weight : 0;
  const inside = width > 3 ? width - 1 : width;
  context.fillStyle = isFound ? FOUND : box.colour;
  context.fillRect(left, top, inside, ROW - 1);
  if (estimated > 0) {
    context.fillStyle = `rgb(255 255 255 / ${0.35 + 0.35 * estimated})`;
    context.fillRect(left, top, inside, ROW - 1);
  }
  if (width < 24) return;
  context.font = `${box.isInlined ? "italic " : ""}12px system-ui, sans-serif`;
  context.fillStyle = "#111";
  context.fillText(fitted(context, box.name, estimated > 0 ? "~" : "", width - 7), left + 3, top + 13, width - 5);
}

/**
 * Adds the flamegraph to `main`, which must be on the page.
 * @param {HTMLElement} main
 * @param {Box} root
 * @param {import("./dom.js").Child[]} controls
 */
export function showFlamegraph(main, root, controls) {
  const canvas = element("canvas", { id: "flames", tabindex: 0, role: "application", "aria-label": `Flamegraph. ${HINT}` });
  const [spacer, key] = [element("div"), element("div", { style: "flex: 1 1 100%; height: 18px; overflow: hidden" })];
  const scroller = element("div", { class: "scroll flames" }, canvas, spacer);
  const details = element("div", { id: "details", class: "bar", "aria-live": "polite" }, element("span", { class: "faint" }, HINT));
  const reset = choice("zoom") && element("a", { href: address({ zoom: null }) }, "Zoom out");
  main.append(element("div", { class: "bar" }, ...controls, reset, key), scroller, details);

  const rows = zoomedRows(root, canvas.clientWidth);
  const [zoomed, isFound] = [rows[rows.length - 1][0], choice("search") ? searchTest() : () => false];
  let selected = zoomed;
  const draw = () => {
    const [top, height] = [scroller.scrollTop, scroller.clientHeight];
    const [first, last] = [Math.floor(top / ROW), Math.ceil((top + height) / ROW)];
    while (rows.length <= last && rows[rows.length - 1].length > 0) rows.push(nextRow(rows[rows.length - 1]));
    // While the last row has boxes, there is always one more screen to scroll to.
    spacer.style.height = `${Math.max(0, ROW * rows.length - (rows[rows.length - 1].length > 0 ? 0 : height))}px`;
    const context = clearCanvas(canvas, height);
    /** @type {Map<string, {colour: string, area: number}>} */
    const areas = new Map();
    for (const placed of rows.slice(first, last).flat()) {
      // Where this stays in sight, the children are too thin to draw.
      const childrenWeight = placed.box.children().reduce((sum, child) => sum + child.weight, 0);
      context.fillStyle = "#88888830";
      context.fillRect(placed.left, (placed.row + 1) * ROW - top, (placed.width * childrenWeight) / placed.box.weight, ROW - 1);
      const { name, colour, legend: entry } = placed.box;
      drawBox(context, placed, placed.row * ROW - top, placed.row > 0 && isFound(name));
      if (entry) areas.set(entry, { colour, area: placed.width + (areas.get(entry)?.area ?? 0) });
    }
    key.replaceChildren(legend([...areas].sort((a, b) => b[1].area - a[1].area).map(([name, { colour }]) => [name, colour])));
    context.strokeStyle = themeColour("ink");
    context.lineWidth = 2;
    if (canvas.matches(":focus-visible")) context.strokeRect(selected.left + 1, selected.row * ROW - top, selected.width - 2, ROW - 1);
  };
  const describe = (/** @type {Placed} */ { box }) => {
    const links = ["functions", "source"].map((tab) =>
      element("a", { href: address({ tab, function: box.functionId }) }, tab === "source" ? "Source" : "Callers and callees"));
    details.replaceChildren(element("b", {}, box.name), element("span", {}, box.details()), ...(box.functionId === null ? [] : links));
  };
  const zoomTo = (/** @type {Placed} */ placed) => choose({ zoom: placed.path().join(".") });
  const boxAt = (/** @type {MouseEvent} */ { offsetX, offsetY }) =>
    rows[Math.floor((offsetY + scroller.scrollTop) / ROW)]?.find(({ left, width }) => offsetX >= left && offsetX < left + width);

  scroller.onscroll = canvas.onfocus = canvas.onblur = draw;
  canvas.onmousemove = (event) => {
    const placed = boxAt(event);
    canvas.title = placed ? `${placed.box.name}\n${placed.box.details()}` : "";
    describe(placed ?? zoomed);
  };
  canvas.onmouseleave = () => describe(zoomed);
  canvas.onclick = (event) => zoomTo(boxAt(event) ?? zoomed);
  canvas.onkeydown = (event) => {
    const [row, from] = [rows[selected.row], selected];
    /** @type {Record<string, () => Placed | null | undefined | void>} */
    const actions = {
      ArrowUp: () => from.above,
      ArrowDown: () => (rows[from.row + 1] ??= nextRow(row)).find((placed) => placed.above === from),
      ArrowLeft: () => row[row.indexOf(from) - 1],
      ArrowRight: () => row[row.indexOf(from) + 1],
      Enter: () => zoomTo(from),
      Escape: () => choose({ zoom: null }),
    };
    if (!actions[event.key] || event.altKey || event.metaKey) return;
    event.preventDefault();
    selected = actions[event.key]() ?? from;
    const lowest = (selected.row + 2) * ROW - scroller.clientHeight;
    scroller.scrollTop = Math.min(selected.row * ROW, Math.max(scroller.scrollTop, lowest));
    describe(selected);
    draw();
  };
  if (zoomed.row > 0) describe(zoomed);
  draw();
}
