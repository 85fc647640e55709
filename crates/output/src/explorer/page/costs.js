// Adding up the samples that the user has chosen, as `report` does.

/** @import { Measure, Shape, Side, Stacks } from "./data.js" */

/**
 * @typedef {{from: number, to: number, thread: number | null} } Limits Times are in nanoseconds.
 * @typedef {Record<"exclusive" | "inclusive" | "estimated" | "gc" | "runtime" | "waiting", Float64Array>} Costs
 * @typedef {(node: number) => number} GroupOf It gives -1 for a node that is in no group.
 */

/** The samples of one measure that are within the limits. */
export class Selection {
  /**
   * @param {Side} side
   * @param {Shape} shape
   * @param {number} index The measure's.
   * @param {Limits} limits
   */
  constructor(side, shape, index, limits) {
    this.side = side;
    this.shape = shape;
    this.limits = limits;
    /** @type {Measure} */
    this.measure = side.measures[index];
    /** @type {Stacks} */
    this.stacks = shape.measures[index];
    /** The weight of each stack. */
    this.weights = new Float64Array(this.stacks.node.length);
    /** The sum of the squared weights of each stack's samples. */
    this.squares = new Float64Array(this.stacks.node.length);
    this.total = 0;
    this.samples = 0;
    const { stack, time, weight, count, track } = this.measure;
    for (let sample = 0; sample < stack.length; sample++) {
      if (time[sample] < limits.from || time[sample] > limits.to) continue;
      if (limits.thread !== null && track[sample] !== limits.thread) continue;
      this.weights[stack[sample]] += weight[sample];
      this.squares[stack[sample]] += weight[sample] ** 2 / Math.max(1, count[sample]);
      this.total += weight[sample];
      this.samples += count[sample];
    }
  }

  /** @type {Map<string, any>} */
  #remembered = new Map();

  /**
   * Works something out once for these samples.
   * @template T
   * @param {string} name
   * @param {() => T} work
   * @returns {T}
   */
  remember(name, work) {
    if (!this.#remembered.has(name)) this.#remembered.set(name, work());
    return this.#remembered.get(name);
  }

  /** The weight of each node's subtree. */
  get subtrees() {
    return this.remember("subtrees", () => this.sumSubtrees((sums, stack, weight) => (sums[this.stacks.node[stack]] += weight)));
  }

  /** @param {(sums: Float64Array, stack: number, weight: number) => void} add It puts a stack's weight on nodes. */
  sumSubtrees(add) {
    const [{ parent }, weights] = [this.shape, this.weights];
    const sums = new Float64Array(parent.length);
    for (let stack = 0; stack < weights.length; stack++) if (weights[stack] > 0) add(sums, stack, weights[stack]);
    for (let node = parent.length - 1; node > 0; node--) sums[parent[node]] += sums[node];
    return sums;
  }

  /**
   * @param {number} groups
   * @param {(stack: number) => number} groupOf
   */
  sumStacks(groups, groupOf, weights = this.weights) {
    const sums = new Float64Array(groups);
    weights.forEach((weight, stack) => {
      const group = weight > 0 ? groupOf(stack) : -1;
      if (group >= 0) sums[group] += weight;
    });
    return sums;
  }

  /**
   * The weight of the samples that have each group on their stack, each counted once.
   * @param {number} groups
   * @param {GroupOf} groupOf
   */
  inclusive(groups, groupOf, subtrees = this.subtrees) {
    const [{ end }, sums, countedUntil] = [this.shape, new Float64Array(groups), new Int32Array(groups)];
    for (let node = 1; node < end.length; node = subtrees[node] > 0 ? node + 1 : end[node]) {
      const group = subtrees[node] > 0 ? groupOf(node) : -1;
      if (group >= 0 && countedUntil[group] <= node) {
        sums[group] += subtrees[node];
        countedUntil[group] = end[node];
      }
    }
    return sums;
  }

  /**
   * The part of that in which every node of the group is an estimate.
   * @param {number} groups
   * @param {GroupOf} groupOf
   * @param {GroupOf} [callerOf] With it, a node stands for a call, which is an estimate if either end is.
   */
  estimated(groups, groupOf, callerOf) {
    if (!this.side.has_estimates) return new Float64Array(groups);
    const [{ parent }, { node: leaves, estimated_to }] = [this.shape, this.stacks];
    const hasEstimate = (/** @type {number} */ stack) => estimated_to[stack] !== 0;
    const subtrees = this.remember("subtrees with estimates", () =>
      this.sumSubtrees((sums, stack, weight) => hasEstimate(stack) && (sums[leaves[stack]] += weight)));
    const [sums, lastSeen] = [this.inclusive(groups, groupOf, subtrees), new Int32Array(groups).fill(-1)];
    this.measure.with_estimates.forEach((stack) => {
      const weight = this.weights[stack];
      if (weight === 0 || !hasEstimate(stack)) return;
      const [inner, outer] = this.estimatedNodes(stack);
      // The nodes of one stack have lower numbers the further out they are.
      const isEstimate = (/** @type {number} */ node) => outer < node && node <= inner;
      const last = estimated_to[stack] < 0 ? inner : 0;
      for (let node = leaves[stack]; node > last; node = parent[node]) {
        const group = groupOf(node);
        if (group < 0 || lastSeen[group] === stack || isEstimate(node) || (callerOf && isEstimate(callerOf(node)))) continue;
        lastSeen[group] = stack;
        sums[group] -= weight;
      }
    });
    return sums;
  }

  /**
   * A stack's innermost estimate, and the first node beyond its estimates.
   * @param {number} stack
   */
  estimatedNodes(stack) {
    const [{ parent }, { node: leaves, estimated_from, estimated_to }] = [this.shape, this.stacks];
    return [estimated_from[stack], estimated_to[stack]].map((distance) => {
      let node = distance < 0 ? 0 : leaves[stack];
      for (; distance > 0 && node > 0; distance--) node = parent[node];
      return node;
    });
  }

  /**
   * All of a report's columns.
   * @param {number} groups
   * @param {ArrayLike<number>} groupOfFrame
   * @returns {Costs}
   */
  costs(groups, groupOfFrame) {
    const [{ frame, parent }, { node, skips_marker, caused }] = [this.shape, this.stacks];
    const groupOf = (/** @type {number} */ at) => groupOfFrame[frame[at]];
    const effects = [0, 1, 2].map(() => new Float64Array(groups));
    const lastSeen = new Int32Array(groups).fill(-1);
    this.weights.forEach((weight, stack) => {
      for (let at = 1; weight > 0 && at < caused[stack].length; at++) {
        const group = groupOfFrame[caused[stack][at]];
        if (lastSeen[group] !== stack) effects[caused[stack][0]][group] += weight;
        lastSeen[group] = stack;
      }
    });
    return {
      exclusive: this.sumStacks(groups, (stack) => groupOf(skips_marker[stack] ? parent[node[stack]] : node[stack])),
      inclusive: this.inclusive(groups, groupOf),
      estimated: this.estimated(groups, groupOf),
      gc: effects[0],
      runtime: effects[1],
      waiting: effects[2],
    };
  }

  /**
   * The nearest node that is no stub, unless it is of the function `kept`, on the way out from this one.
   * @param {number} node
   */
  withoutStubs(node, kept = -1) {
    const [{ functionAt, parent }, { functions }] = [this.shape, this.side];
    while (node > 0 && functionAt[node] !== kept && functions[functionAt[node]].is_stub) node = parent[node];
    return node;
  }
}
