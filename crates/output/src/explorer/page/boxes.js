// The flamegraph's boxes. A box finds its children only when it is drawn, so any depth and detail is cheap.

import { amount, percent } from "./format.js";

/** @import { Selection } from "./costs.js" */

/**
 * @typedef {object} Box
 * @property {number} key It tells the box from its siblings in an address.
 * @property {string} name
 * @property {string} colour
 * @property {string} legend
 * @property {number} weight
 * @property {number} estimated The part of the weight in which the frame is an estimate.
 * @property {boolean} isInlined
 * @property {number | null} functionId
 * @property {() => string} details
 * @property {() => Box[]} children
 *
 * @typedef {{weight: number, estimated: number, members: number[]}} Group
 */

/**
 * @param {Selection} selection
 * @param {number} key Twice the function, and one more if it is inlined. The root has -1.
 * @param {Group} group
 * @param {(members: number[], add: (node: number, weight: number, estimated: number) => number[]) => void} split
 *   It adds each member's next frame, and gets the list of members of that frame's box.
 * @returns {Box}
 */
function boxOf(selection, key, { weight, estimated, members }, split) {
  const { side, shape, measure, total } = selection;
  const shown = key < 0 ? { name: "all", colour: "#dedad0", legend: "", place: "" } : side.functions[key >> 1];
  const isInlined = key > 0 && key % 2 === 1;
  const findChildren = () => {
    /** @type {Map<number, Group>} */
    const groups = new Map();
    split(members, (node, nodeWeight, nodeEstimated) => {
      const childKey = 2 * shape.functionAt[node] + shape.frames[shape.frame[node]][2];
      let group = groups.get(childKey);
      if (!group) groups.set(childKey, (group = { weight: 0, estimated: 0, members: [] }));
      group.weight += nodeWeight;
      group.estimated += nodeEstimated;
      return group.members;
    });
    return [...groups].map(([childKey, group]) => boxOf(selection, childKey, group, split)).sort((a, b) => b.weight - a.weight);
  };
  /** @type {Box[] | undefined} */
  let children;
  const details = () => {
    const marks = [shown.place, isInlined && "inlined", estimated > 0 && `${percent(estimated, weight)} of it estimated`];
    return [percent(weight, total), amount(weight, measure.unit), ...marks].filter(Boolean).join(", ");
  };
  const [{ name, colour, legend }, functionId] = [shown, key < 0 ? null : key >> 1];
  return { key, name, colour, legend, weight, estimated, isInlined, functionId, details, children: () => (children ??= findChildren()) };
}

/**
 * The root of the boxes whose children are callees. Their members are nodes.
 * @param {Selection} selection
 */
export function calleeBoxes(selection) {
  const { side, shape, stacks, subtrees, total } = selection;
  const estimated = !side.has_estimates ? null : selection.sumSubtrees((sums, stack, weight) => {
    if (stacks.estimated_to[stack] === 0) return;
    const [inner, outer] = selection.estimatedNodes(stack);
    sums[inner] += weight;
    sums[outer] -= weight;
  });
  return boxOf(selection, -1, { weight: total, estimated: 0, members: [0] }, (nodes, add) => {
    for (const node of nodes) {
      for (let child = node + 1; child < shape.end[node]; ) {
        const isStub = side.functions[shape.functionAt[child]].is_stub;
        if (!isStub && subtrees[child] > 0) add(child, subtrees[child], estimated?.[child] ?? 0).push(child);
        child = isStub ? child + 1 : shape.end[child];
      }
    }
  });
}

/**
 * The root of the boxes whose children are callers. Their members are pairs of a stack and its next node.
 * @param {Selection} selection
 */
export function callerBoxes(selection) {
  const { shape, stacks, weights, total } = selection;
  const [members, inner, outer] = [/** @type {number[]} */ ([]), new Int32Array(weights.length), new Int32Array(weights.length)];
  weights.forEach((weight, stack) => {
    if (weight === 0) return;
    members.push(stack, stacks.node[stack]);
    if (stacks.estimated_to[stack] !== 0) [inner[stack], outer[stack]] = selection.estimatedNodes(stack);
  });
  return boxOf(selection, -1, { weight: total, estimated: 0, members }, (pairs, add) => {
    for (let at = 0; at < pairs.length; at += 2) {
      const [stack, node] = [pairs[at], selection.withoutStubs(pairs[at + 1])];
      const isEstimate = outer[stack] < node && node <= inner[stack];
      if (node > 0) add(node, weights[stack], isEstimate ? weights[stack] : 0).push(stack, shape.parent[node]);
    }
  });
}

/**
 * The root of a comparison's boxes, which came ready with the page.
 * @param {import("./data.js").PlainBox[]} plain Each comes after its parent.
 * @returns {Box}
 */
export function plainBoxes(plain) {
  /** @type {Box[][]} */
  const [first, ...childrenOf] = [[], ...plain.map(() => [])];
  const blank = { estimated: 0, isInlined: false, functionId: null };
  plain.forEach(({ parent, details, ...rest }, key) => {
    const box = { ...blank, ...rest, key, details: () => details, children: () => childrenOf[key] };
    (parent === null ? first : childrenOf[parent]).push(box);
  });
  const weight = first.reduce((sum, box) => sum + box.weight, 0);
  const details = () => "a box is as wide as the mean of its old and new cost";
  return { ...blank, key: -1, name: "all", colour: "#dedad0", legend: "", weight, details, children: () => first };
}
