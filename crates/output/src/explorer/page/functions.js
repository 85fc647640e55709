// The table of functions, and beside it the chosen one between its callers and its callees.

import { costColumns, functionColumn, shareColumn } from "./columns.js";
import { element, nothing, table } from "./dom.js";
import { percent } from "./format.js";
import { address, numericChoice, searchTest } from "./view.js";

/** @import { Selection } from "./costs.js" */

/**
 * @param {Selection} selection
 * @param {number} id
 * @param {"Callers" | "Callees"} title
 * @param {number} inclusive The function's own.
 */
function neighbours(selection, id, title, inclusive) {
  const [{ functionAt, parent }, { functions }] = [selection.shape, selection.side];
  const callerOf = (/** @type {number} */ node) => selection.withoutStubs(parent[node], id);
  /** @type {import("./costs.js").GroupOf} */
  const groupOf = title === "Callers"
    ? (node) => (functionAt[node] === id ? functionAt[callerOf(node)] : -1)
    : (node) => (functionAt[callerOf(node)] === id && selection.withoutStubs(node, id) === node ? functionAt[node] : -1);
  const [weights, estimated] = [selection.inclusive(functions.length, groupOf), selection.estimated(functions.length, groupOf, callerOf)];
  const rows = [...weights.keys()].filter((row) => weights[row] > 0).sort((a, b) => weights[b] - weights[a]);
  if (rows.length === 0) return nothing(`It has no ${title.toLowerCase()} in these samples.`);
  const columns = [
    shareColumn("of it", weights, () => inclusive),
    shareColumn("of all", weights, () => selection.total),
    ...(rows.some((row) => estimated[row] > 0) ? [shareColumn("estimated", estimated, () => selection.total)] : []),
    functionColumn(selection, "functions"),
  ];
  return table(title, columns, rows, { limit: 8 });
}

/** @param {Selection} selection */
export function functionsView(selection) {
  const { side, shape, total } = selection;
  const { rows, columnsFor, costs } = selection.remember("functions", () =>
    costColumns(selection, side.functions.length, shape.frames.map(([id]) => id)));
  const isFound = searchTest();
  const found = rows.filter((row) => isFound(side.functions[row].name));
  const asked = numericChoice("function");
  const id = asked !== null && side.functions[asked] ? asked : (found[0] ?? rows[0]);
  const { name, place } = side.functions[id];
  const columns = [...columnsFor(found), functionColumn(selection, "functions")];
  const list = table("Functions", columns, found, { limit: 60, isSortable: true, isChosen: (row) => row === id });
  const [exclusive, inclusive] = [costs.exclusive[id], costs.inclusive[id]];
  const chosen = element(
    "div", { class: "note" },
    element("h2", {}, name),
    `${percent(exclusive, total)} exclusive, ${percent(inclusive, total)} inclusive `,
    element("a", { href: address({ tab: "source", function: id }) }, place),
  );
  const pane = inclusive > 0
    ? [neighbours(selection, id, "Callers", inclusive), chosen, neighbours(selection, id, "Callees", inclusive)]
    : [chosen, nothing("It is in none of these samples. The measure, the span or a switch leaves it out.")];
  return element(
    "div", { class: "panes" },
    element("div", { id: "function-list", class: "scroll wide" }, found.length > 0 ? list : nothing("No function matches the search.")),
    element("div", { class: "scroll" }, ...pane),
  );
}
