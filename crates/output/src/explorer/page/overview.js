// The first view: the run, how well its stacks are known, and where its cost is in broad terms.

import { amountColumn, functionColumn, shareColumn } from "./columns.js";
import { element, nothing, plainTable, table } from "./dom.js";
import { searchTest } from "./view.js";

/** @import { Selection } from "./costs.js" */
/** @import { GroupColumn } from "./columns.js" */

const EVIDENCE = ["observed", "observed up to a fiber's start", "estimated", "with missing frames", "unknown"];

/**
 * A table of the groups that have a weight, the heaviest first.
 * @param {Selection} selection
 * @param {string} title
 * @param {Float64Array} weights
 * @param {GroupColumn[]} columns Those that follow the share and the amount.
 */
function ranking({ total, measure }, title, weights, ...columns) {
  const rows = [...weights.keys()].filter((row) => weights[row] > 0).sort((a, b) => weights[b] - weights[a]);
  const numbers = [shareColumn("share", weights, () => total), amountColumn("amount", weights, measure.unit)];
  return table(title, [...numbers, ...columns], rows, { limit: 12 });
}

/** @param {Selection} selection */
function ownFunctions(selection) {
  const { side, shape, stacks } = selection;
  const weights = selection.sumStacks(side.functions.length, (stack) => {
    let node = stacks.node[stack];
    const functionAt = () => side.functions[shape.functionAt[node]];
    // A nearer function of the user's may be among missing frames, so the search ends there.
    while (node > 0 && !functionAt().is_own) node = functionAt().name === "[missing frames]" ? 0 : shape.parent[node];
    return shape.functionAt[node];
  });
  if (!weights.some((weight) => weight > 0)) return nothing("None of your own code is here. `--own REGEX` says which code is yours.");
  const place = { heading: "source", cell: (/** @type {number} */ row) => ({ text: side.functions[row].place, kind: "faint" }) };
  return ranking(selection, "Your own code, with all that it calls elsewhere", weights, functionColumn(selection, "source"), place);
}

/** @param {Selection} selection */
function libraries(selection) {
  const { side, shape, total } = selection;
  const { exclusive, inclusive } = selection.costs(side.libraries.length, shape.frames.map(([id]) => side.functions[id].library));
  return ranking(
    selection, "Libraries", exclusive,
    shareColumn("inclusive", inclusive, () => total),
    { heading: "library", cell: (row) => ({ text: side.libraries[row][0] }) },
    { heading: "whose", cell: (row) => ({ text: side.libraries[row][1], kind: "faint" }) },
  );
}

/** @param {string[]} notes */
function remarks(notes) {
  return notes.map((note) => element("p", { class: "note" }, note));
}

/** @param {Selection} selection */
export function overview(selection) {
  const { side, stacks, measure } = selection;
  const facts = side.facts.filter(([heading]) => !heading.includes("--event"));
  const run = element("dl", {}, ...facts.flatMap(([heading, text]) => [element("dt", {}, heading), element("dd", {}, text)]));
  const evidence = selection.sumStacks(EVIDENCE.length, (stack) => stacks.evidence[stack]);
  const categories = selection.sumStacks(side.categories.length, (stack) => stacks.category[stack]);
  const category = (/** @type {number} */ row) => ({ text: side.categories[row][0], colour: side.categories[row][1] });
  const cards = measure.is_snapshot ? side.tables.map((it) => plainTable(it, { limit: 15 })) : [
    ranking(selection, "How well the stacks are known", evidence, { heading: "stacks", cell: (row) => ({ text: EVIDENCE[row] }) }),
    ownFunctions(selection),
    ranking(selection, "Categories", categories, { heading: "category", cell: category }),
    libraries(selection),
  ];
  const first = facts.length > 0 && element("section", {}, element("h2", {}, "The whole run"), run);
  return element("div", { class: "scroll" }, ...remarks([...side.thinned, ...side.notes]), element("div", { class: "cards" }, first, ...cards));
}

/** @param {NonNullable<import("./data.js").Page["comparison"]>} comparison */
export function comparisonOverview({ sentences, caveats, functions, categories }) {
  const [[headline, ...others], isFound] = [sentences, searchTest()];
  const rows = functions.rows.filter((row) => isFound(row[functions.headings.indexOf("function")][0]));
  return element(
    "div", { class: "scroll" },
    element("h2", {}, headline),
    ...others.map((sentence) => element("p", {}, sentence)),
    ...remarks(caveats),
    rows.length > 0 ? plainTable({ ...functions, rows }, { limit: 20, isSortable: true }) : nothing("No function matches the search."),
    categories.rows.length > 0 && plainTable(categories, {}),
  );
}
