// The columns that the tables of functions and of lines share. A row is the number of a group.

import { Selection } from "./costs.js";
import { amount, percent } from "./format.js";
import { address } from "./view.js";

/** @typedef {import("./dom.js").Column<number>} GroupColumn */

/**
 * @param {string} heading
 * @param {ArrayLike<number>} weights
 * @param {(row: number) => number} totalOf
 * @returns {GroupColumn}
 */
export function shareColumn(heading, weights, totalOf) {
  const cell = (/** @type {number} */ row) => {
    const [value, total] = [weights[row] ?? 0, totalOf(row)];
    return { text: value > 0 ? percent(Math.min(value, total), total) : "", value, bar: value / total };
  };
  return { heading, cell, value: (row) => weights[row] / totalOf(row) || 0 };
}

/**
 * @param {string} heading
 * @param {ArrayLike<number>} weights
 * @param {string} unit
 * @returns {GroupColumn}
 */
export function amountColumn(heading, weights, unit) {
  const cell = (/** @type {number} */ row) => ({ text: weights[row] > 0 ? amount(weights[row], unit) : "", value: weights[row] ?? 0 });
  return { heading, cell, value: (row) => weights[row] };
}

/**
 * @param {Selection} selection
 * @param {string} tab Where a name leads.
 * @returns {GroupColumn}
 */
export function functionColumn({ side }, tab, functionOf = (/** @type {number} */ row) => row) {
  const cell = (/** @type {number} */ row) => {
    const { name, colour } = side.functions[functionOf(row)];
    return { text: name, colour, link: address({ tab, function: functionOf(row) }) };
  };
  return { heading: "function", cell };
}

/**
 * The groups that have a cost, the costliest first, and the columns that have something in them.
 * @param {Selection} selection
 * @param {number} groups
 * @param {ArrayLike<number>} groupOfFrame
 */
export function costColumns(selection, groups, groupOfFrame) {
  const costs = selection.costs(groups, groupOfFrame);
  const { exclusive, inclusive } = costs;
  const fates = fateColumns(selection, groups, groupOfFrame);
  const allocated = (/** @type {number} */ row) => fates?.allocated[row] ?? 0;
  const rows = [...inclusive.keys()].filter((row) => inclusive[row] > 0 || allocated(row) > 0);
  rows.sort((a, b) => exclusive[b] - exclusive[a] || allocated(b) - allocated(a) || inclusive[b] - inclusive[a]);
  /** @param {number[]} shown The rows that decide which columns are empty. */
  const columnsFor = (shown) => {
    const used = Object.entries(costs).filter(([, weights], at) => at < 2 || shown.some((row) => weights[row] > 0));
    const [first, ...others] = used.map(([heading, weights]) => shareColumn(heading, weights, () => selection.total));
    return fates ? [first, fates.error, ...others, ...fates.columns] : [first, ...others];
  };
  return { rows, columnsFor, costs };
}

/**
 * What became of each group's blocks, if the recording followed them.
 * @param {Selection} selection
 * @param {number} groups
 * @param {ArrayLike<number>} groupOfFrame
 */
function fateColumns(selection, groups, groupOfFrame) {
  const { side, shape, limits, total } = selection;
  const indexOf = (/** @type {string} */ name) => side.measures.findIndex((measure) => measure.name === name);
  const outcomes = ["allocation", "died-young", "promoted", "live"].map(indexOf);
  if (outcomes.includes(-1)) return null;
  /** @type {(of: Selection, weights?: Float64Array<ArrayBuffer>) => Float64Array} */
  const sum = (of, weights) => of.sumStacks(groups, (stack) => groupOfFrame[shape.frame[of.stacks.node[stack]]], weights);
  const sums = side.measures.map((_, index) => sum(new Selection(side, shape, index, limits)));
  const [allocated, young, promoted, alive] = outcomes.map((index) => sums[index]);
  const ages = side.measures.flatMap(({ lifetime }, index) => (lifetime ? [{ lifetime, bytes: sums[index] }] : []));
  ages.push({ lifetime: "alive", bytes: alive });
  const medianAge = (/** @type {number} */ row) => {
    let left = ages.reduce((all, age) => all + age.bytes[row], 0) / 2;
    return ages.findIndex((age) => (left -= age.bytes[row]) < 0);
  };
  const [weights, squares] = [sum(selection), sum(selection, selection.squares)];
  const allSquares = selection.squares.reduce((all, square) => all + square, 0);
  const error = (/** @type {number} */ row) => {
    const [share, others] = [weights[row] / total, Math.max(0, allSquares - squares[row])];
    return (100 * Math.sqrt(squares[row] * (1 - share) ** 2 + others * share ** 2)) / total || 0;
  };
  /** @type {GroupColumn[]} */
  const [errorColumn, ...columns] = [
    { heading: "±", cell: (row) => ({ text: weights[row] > 0 ? error(row).toFixed(2) : "", value: error(row) }), value: error },
    amountColumn("allocated", allocated, "bytes"),
    ...Object.entries({ young, promoted, alive }).map(([heading, bytes]) => ({
      ...shareColumn(heading, bytes, (row) => allocated[row]),
      value: (/** @type {number} */ row) => bytes[row],
    })),
    { heading: "lifetime", cell: (row) => ({ text: ages[medianAge(row)]?.lifetime ?? "" }), value: medianAge },
  ];
  return { allocated, error: errorColumn, columns };
}
