// The costliest lines, and beside them the chosen function's source.

import { costColumns, functionColumn } from "./columns.js";
import { element, nothing, table } from "./dom.js";
import { numericChoice, searchTest } from "./view.js";

/** @import { Selection } from "./costs.js" */

/** So many lines are shown on either side of one that has a cost. */
const CONTEXT = 8;

/**
 * Numbers each distinct function and line.
 * @param {import("./data.js").Frame[]} frames
 */
function groupByLine(frames) {
  /** @type {{id: number, line: number}[]} */
  const lines = [];
  /** @type {Map<string, number>} */
  const groups = new Map();
  const groupOfFrame = frames.map(([id, line]) => {
    const group = groups.get(`${id}:${line}`) ?? lines.push({ id, line }) - 1;
    groups.set(`${id}:${line}`, group);
    return group;
  });
  return { lines, groupOfFrame };
}

/**
 * @param {import("./data.js").Side} side
 * @param {number} id
 * @param {Map<number, number>} groups The function's lines that have a cost, each with its group.
 * @param {import("./columns.js").GroupColumn[]} costs
 */
function annotated(side, id, groups, costs) {
  const { name, place, line: start, blocks, source, why_no_source } = side.functions[id];
  const [text, isChecked] = source === null ? ["", true] : side.sources[source];
  const code = source === null ? [] : text.split(/\r?\n/);
  const shown = new Set(groups.keys());
  for (const line of [start, ...groups.keys()].filter((it) => it > 0)) {
    for (let near = Math.max(1, line - CONTEXT); near <= Math.min(code.length, line + CONTEXT); near++) shown.add(near);
  }
  // A row of -1 stands for the lines that are left out.
  const rows = [...shown].sort((a, b) => a - b).flatMap((line, at, all) => (source !== null && line > all[at - 1] + 1 ? [-1, line] : [line]));
  const codeOf = (/** @type {number} */ line) => (line === 0 ? "(the binary gives no line)" : line < 0 ? "…" : (code[line - 1] ?? ""));
  /** @type {import("./dom.js").Column<number>[]} */
  const columns = [
    ...costs.map((column) => ({
      ...column,
      cell: (/** @type {number} */ line) => (groups.has(line) ? column.cell(groups.get(line) ?? 0) : { text: "" }),
    })),
    { heading: "line", cell: (line) => ({ text: line > 0 ? String(line) : "" }), value: (line) => line },
    { heading: "code", cell: (line) => ({ text: codeOf(line), kind: groups.has(line) ? "code" : "code faint" }) },
    { heading: "allocates", cell: (line) => ({ text: blocks[line] ?? "", kind: "faint" }) },
  ];
  // The code stands before the less used columns, which may not fit in the window.
  const textColumns = columns.splice(-3, 2);
  if (!rows.some((line) => blocks[line])) columns.pop();
  columns.splice(costs.findIndex(({ heading }) => heading === "inclusive") + 1, 0, ...textColumns);
  const listing = table(`${name}  ${place}`, columns, rows);
  listing.querySelector("table")?.setAttribute("aria-label", "Source");
  return [
    source === null && element("p", { class: "note" }, `Its source is not in this page, since ${why_no_source}.`),
    !isChecked && element("p", { class: "note" }, "This file could not be checked against what was compiled. If it has changed, the costs are on the wrong lines."),
    groups.size > 0 ? listing : nothing(`${name} is in none of these samples. The measure, the span or a switch leaves it out.`),
  ];
}

/** @param {Selection} selection */
export function sourceView(selection) {
  const { side, shape } = selection;
  const { lines, groupOfFrame } = selection.remember("lines", () => groupByLine(shape.frames));
  const { rows, columnsFor, costs } = selection.remember("costs of lines", () => costColumns(selection, lines.length, groupOfFrame));
  const isFound = searchTest();
  const matches = side.functions.map(({ name, file }) => isFound(name) || isFound(file));
  const placed = rows.filter((row) => lines[row].line > 0 && matches[lines[row].id]);
  // A line that sets off the collector or calls C is a line to fix too.
  const blame = (/** @type {number} */ row) => costs.exclusive[row] + costs.gc[row] + costs.runtime[row] + costs.waiting[row];
  const measure = selection.measure.is_snapshot ? (/** @type {number} */ row) => costs.inclusive[row] : blame;
  placed.sort((a, b) => measure(b) - measure(a));
  const asked = numericChoice("function");
  const withSource = placed.find((row) => side.functions[lines[row].id].source !== null) ?? placed[0];
  const id = asked !== null && side.functions[asked] ? asked : lines[withSource]?.id;
  if (id === undefined) return nothing("No line is known here. Clear the search, or build the program with -g, as dune does.");

  const own = rows.filter((row) => lines[row].id === id);
  const name = functionColumn(selection, "source", (row) => lines[row].id);
  const position = (/** @type {number} */ row) => `${side.functions[lines[row].id].file}:${lines[row].line}`;
  const line = { heading: "line", cell: (/** @type {number} */ row) => ({ ...name.cell(row), text: position(row) }) };
  const leftOut = ["estimated", "±", "young", "alive", "lifetime", selection.measure.is_snapshot ? "exclusive" : "inclusive"];
  const brief = columnsFor(placed.slice(0, 50)).filter(({ heading }) => !leftOut.includes(heading));
  const columns = [...brief, line, { ...name, cell: (/** @type {number} */ row) => ({ text: name.cell(row).text, kind: "faint" }) }];
  const list = table("Costliest lines", columns, placed, { limit: 50, isSortable: true, isChosen: (row) => lines[row].id === id });
  return element(
    "div", { class: "panes" },
    element("div", { id: "line-list", class: "scroll" }, placed.length > 0 ? list : nothing("No line matches the search.")),
    element("div", { class: "scroll wide" }, ...annotated(side, id, new Map(own.map((row) => [lines[row].line, row])), columnsFor(own))),
  );
}
