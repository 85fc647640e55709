// What the page holds, and how it is decoded. `side.rs`, `shape.rs` and `tables.rs` write it.

/**
 * @typedef {[text: string, value: number | null]} PlainCell
 * @typedef {{title: string, headings: string[], rows: PlainCell[][]}} PlainTable
 * @typedef {{name: string, parent: number | null, weight: number, colour: string, legend: string, details: string}} PlainBox
 *
 * @typedef {object} Page
 * @property {string} title
 * @property {Side[]} sides One profile, or the old and the new.
 * @property {boolean} is_inverted How the flamegraph starts.
 * @property {null | {sentences: string[], caveats: string[], functions: PlainTable, categories: PlainTable, boxes: PlainBox[]}} comparison
 *
 * @typedef {object} Side
 * @property {string} name
 * @property {[heading: string, text: string][]} facts
 * @property {string[]} notes
 * @property {string[]} thinned
 * @property {PlainTable[]} tables
 * @property {SourceFunction[]} functions
 * @property {[name: string, whose: string][]} libraries
 * @property {[name: string, colour: string][]} categories
 * @property {[name: string, tid: number | null][]} tracks
 * @property {Measure[]} measures
 * @property {[time: number, bytes: number][]} live_bytes
 * @property {[text: string, isChecked: boolean][]} sources
 * @property {(number | null)[]} shapes The block for each setting of the switches.
 * @property {boolean} has_estimates
 *
 * @typedef {object} SourceFunction
 * @property {string} name
 * @property {string} place
 * @property {string} file
 * @property {number} line
 * @property {number} library
 * @property {string} colour
 * @property {string} legend
 * @property {boolean} is_own
 * @property {boolean} is_stub Whether it only passes calls on, as `caml_apply2` does.
 * @property {Record<number, string>} blocks The sizes that each line allocates.
 * @property {number | null} source
 * @property {string} why_no_source
 *
 * @typedef {object} Measure Each of its lists has an entry for each sample.
 * @property {string} name
 * @property {string} unit
 * @property {boolean} is_snapshot
 * @property {string | null} lifetime If it is of blocks that died, how long they lived.
 * @property {number[]} with_estimates The stacks that have some. This alone is not a list of samples.
 * @property {number[]} stack
 * @property {number[]} steps
 * @property {number[]} time Nanoseconds since the first sample, or -1 if unknown.
 * @property {number[]} weight
 * @property {number[]} count
 * @property {number[]} track
 *
 * @typedef {object} Stacks Each of its lists has an entry for each distinct stack of a measure.
 * @property {number[]} node
 * @property {number[]} skips_marker
 * @property {number[]} estimated_from
 * @property {number[]} estimated_to
 * @property {number[]} category
 * @property {number[]} evidence
 * @property {number[][]} caused
 *
 * @typedef {[functionId: number, line: number, isInlined: number]} Frame
 *
 * @typedef {object} Shape A call tree. Its nodes are numbered depth first, from 0 for the root.
 * @property {Frame[]} frames
 * @property {Stacks[]} measures
 * @property {Int32Array} frame Each node's frame.
 * @property {Int32Array} functionAt Each node's function, which is -1 for the root.
 * @property {Int32Array} parent
 * @property {Int32Array} end The first node after each node's subtree.
 */

/**
 * @param {string} id
 * @returns {Promise<any>}
 */
async function readBlock(id) {
  const text = atob(document.getElementById(id)?.textContent ?? "");
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

/** @returns {Promise<Page>} */
export async function readPage() {
  /** @type {Page} */
  const page = await readBlock("page");
  for (const measure of page.sides.flatMap((side) => side.measures)) {
    let time = 0;
    measure.time = measure.steps.map((step) => (time += step));
  }
  return page;
}

/**
 * The shape with markers in the place of estimates.
 * @param {Shape} shape
 * @param {Side} side
 * @returns {Shape}
 */
export function withoutEstimates(shape, side) {
  const measures = side.measures.map(({ with_estimates }, index) => {
    /** @type {Record<string, unknown[]>[]} */
    const [whole, cut] = [shape.measures[index], shape.measures[side.measures.length + index]];
    const lists = Object.entries(whole).map(([name, list]) => {
      const copy = [...list];
      with_estimates.forEach((stack, at) => (copy[stack] = cut[name][at]));
      return [name, copy];
    });
    return Object.fromEntries(lists);
  });
  return { ...shape, measures };
}

/** @type {Map<number, Promise<Shape>>} */
const decodedShapes = new Map();

/** @param {number} block */
export function readShape(block) {
  const shape = decodedShapes.get(block) ?? readBlock(`block-${block}`).then(decodeShape);
  decodedShapes.set(block, shape);
  return shape;
}

/**
 * @param {{frames: Frame[], ascents: number[], callees: number[], new_callees: number[], measures: Stacks[]}} encoded
 * @returns {Shape}
 */
function decodeShape({ frames, ascents, callees, new_callees, measures }) {
  const size = callees.length + 1;
  const [frame, functionAt, parent, end] = [frames.length, -1, 0, size].map((it) => new Int32Array(size).fill(it));
  /** @type {number[][]} */
  const seen = Array.from({ length: frames.length + 1 }, () => []);
  for (let node = 1, fresh = 0; node < size; node++) {
    let caller = node - 1;
    for (let up = ascents[node - 1]; up > 0; up--) {
      end[caller] = node;
      caller = parent[caller];
    }
    parent[node] = caller;
    frame[node] = seen[frame[caller]][callees[node - 1]] ??= new_callees[fresh++];
    functionAt[node] = frames[frame[node]][0];
  }
  return { frames, measures, frame, functionAt, parent, end };
}
