// A track for each thread, coloured by category. Dragging chooses the span that all views show.

import { clearCanvas, element, legend, themeColour } from "./dom.js";
import { amount } from "./format.js";
import { address, choose } from "./view.js";

/** @import { Selection } from "./costs.js" */

const TRACK = 26;
const AXIS = 15;
const MAX_TRACKS = 12;
/** A column is this many pixels wide, or wider if it would hold too few samples to show a share. */
const COLUMN = 2;
const SAMPLES_IN_A_COLUMN = 3;

/**
 * The busiest threads, in their own order. If there are too many, a last row holds the rest.
 * @param {Selection} selection
 */
function chooseTracks({ side, measure }) {
  const weights = new Float64Array(side.tracks.length);
  measure.track.forEach((track, sample) => (weights[track] += measure.weight[sample]));
  const used = [...weights.keys()].filter((track) => weights[track] > 0);
  const tracks = used.toSorted((a, b) => weights[b] - weights[a]).slice(0, MAX_TRACKS);
  tracks.sort((a, b) => (side.tracks[a][1] ?? a) - (side.tracks[b][1] ?? b));
  return { tracks, others: used.length - tracks.length };
}

/**
 * For each row and category, the weight in each column. A sample of time covers the time before it.
 * @param {Selection} selection
 * @param {number[]} tracks
 * @param {number} columns
 * @param {number} length
 */
function binSamples({ side, measure, stacks }, tracks, columns, length) {
  const rowOf = new Int32Array(side.tracks.length).fill(tracks.length);
  tracks.forEach((track, row) => (rowOf[track] = row));
  /** @type {Float64Array[][]} */
  const bins = [[], ...tracks.map(() => [])];
  const scale = (columns - 1e-6) / length;
  measure.time.forEach((time, sample) => {
    if (time < 0) return;
    const weight = measure.weight[sample];
    const sums = (bins[rowOf[measure.track[sample]]][stacks.category[measure.stack[sample]]] ??= new Float64Array(columns));
    const [end, span] = [time * scale, measure.unit === "nanoseconds" ? weight * scale : 0];
    if (span === 0) sums[Math.floor(end)] += weight;
    for (let column = Math.max(0, Math.floor(end - span)); span > 0 && column < end; column++) {
      sums[column] += (Math.min(end, column + 1) - Math.max(end - span, column)) / scale;
    }
  });
  return bins;
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Selection} selection
 * @param {Float64Array[]} sums Each category's.
 * @param {{bottom: number, width: number, full: number}} place `full` is the weight of a whole column.
 */
function drawTrack(context, { side }, sums, { bottom, width, full }) {
  /** @type {number[]} */
  const heights = [];
  sums.forEach((weights, category) => {
    context.fillStyle = side.categories[category][1];
    weights.forEach((weight, column) => {
      const [left, right] = [column, column + 1].map((it) => Math.round((it * width) / weights.length));
      const [below, height] = [heights[column] ?? 0, ((TRACK - 3) * weight) / full];
      heights[column] = Math.min(TRACK - 3, below + height);
      if (weight > 0) context.fillRect(left, bottom - heights[column], right - left, heights[column] - below);
    });
  });
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {number} width
 * @param {number} length
 */
function drawAxis(context, width, length) {
  const rough = (length * 90) / width;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  context.fillStyle = themeColour("faint");
  for (let time = 0; time < length; time += step) {
    context.fillRect((time / length) * width, 2, 1, AXIS - 3);
    context.fillText(`${Number((time / 1e9).toPrecision(6))} s`, (time / length) * width + 4, 11);
  }
}

/** @param {Float64Array[]} sums */
function tallest(sums) {
  /** @type {number[]} */
  const totals = [];
  sums.forEach((weights) => weights.forEach((weight, column) => (totals[column] = (totals[column] ?? 0) + weight)));
  return Math.max(0, ...totals);
}

/**
 * Fills `section`, which must be on the page.
 * @param {HTMLElement} section
 * @param {Selection} whole All samples of the measure.
 * @param {import("./costs.js").Limits} limits
 */
export function showTimeline(section, whole, limits) {
  const { side, measure } = whole;
  const length = measure.time.reduce((latest, time) => Math.max(latest, time), side.live_bytes.at(-1)?.[0] ?? 0);
  if (length <= 0) {
    const why = measure.is_snapshot ? "a snapshot is of one moment" : "these samples do not span any known time";
    return section.append(element("span", { class: "faint" }, `There is no timeline, since ${why}.`));
  }
  const { tracks, others } = whole.remember("tracks", () => chooseTracks(whole));
  const peak = Math.max(0, ...side.live_bytes.map(([, bytes]) => bytes));
  const style = `line-height: ${TRACK}px`;
  const names = [
    ...(peak > 0 ? [element("span", { style }, `live bytes, up to ${amount(peak, "bytes")}`)] : []),
    ...tracks.map((track) => {
      const [isChosen, title] = [limits.thread === track, side.tracks[track][0] || "all threads"];
      return element("a", { href: address({ thread: isChosen ? null : track }), "aria-current": isChosen, title, style }, title);
    }),
    ...(others > 0 ? [element("span", { style }, `${others} other threads`)] : []),
  ];
  const canvas = element("canvas", { id: "tracks", role: "img", "aria-label": "Each thread's samples over time" });
  const hint = element("span", { class: "faint", style: `line-height: ${AXIS}px` }, "Drag to choose a span");
  section.append(element("div", { class: "tracks" }, element("div", {}, hint, ...names), canvas));

  const [width, height] = [canvas.clientWidth, AXIS + TRACK * names.length];
  const columns = Math.ceil(Math.min(width / COLUMN, Math.max(60, measure.time.length / SAMPLES_IN_A_COLUMN)));
  const bins = whole.remember(`${columns} columns`, () => binSamples(whole, tracks, columns, length));
  const full = measure.unit === "nanoseconds" ? length / columns : Math.max(...bins.map(tallest));
  const context = clearCanvas(canvas, height);
  drawAxis(context, width, length);
  bins.forEach((sums, row) => {
    const bottom = AXIS + TRACK * (row + (peak > 0 ? 2 : 1)) - 1;
    drawTrack(context, whole, sums, { bottom, width, full: row < tracks.length ? full : Math.max(full, tallest(sums)) });
  });
  if (peak > 0) {
    context.fillStyle = themeColour("link");
    context.moveTo(0, AXIS + TRACK - 1);
    side.live_bytes.forEach(([time, bytes]) => context.lineTo((time / length) * width, AXIS + TRACK - 1 - ((TRACK - 3) * bytes) / peak));
    context.lineTo(width, AXIS + TRACK - 1);
    context.fill();
  }
  section.append(legend(side.categories.filter((_, category) => bins.some((sums) => sums[category]))));

  const picture = context.getImageData(0, 0, canvas.width, canvas.height);
  /** @type {(from: number, to: number) => void} */
  const veilOutside = (from, to) => {
    context.putImageData(picture, 0, 0);
    context.fillStyle = themeColour("page");
    context.globalAlpha = 0.7;
    context.fillRect(0, AXIS, from, height);
    context.fillRect(to, AXIS, width, height);
  };
  veilOutside(Math.max(0, (limits.from / length) * width), Math.min(width, (limits.to / length) * width));
  canvas.onpointerdown = (down) => {
    canvas.setPointerCapture(down.pointerId);
    const span = (/** @type {PointerEvent} */ event) =>
      [down.offsetX, event.offsetX].map((x) => Math.min(width, Math.max(0, x))).sort((a, b) => a - b);
    canvas.onpointermove = (move) => veilOutside(span(move)[0], span(move)[1]);
    canvas.onpointerup = (up) => {
      canvas.onpointermove = canvas.onpointerup = null;
      const [left, right] = span(up);
      const [from, to] = [left, right].map((x) => Number(((x / width) * (length / 1e9)).toFixed(length < 1e9 ? 6 : 3)));
      veilOutside(0, width);
      choose(right - left < 3 ? { from: null, to: null } : { from, to: right < width ? to : null });
    };
  };
}
