// The page's frame: the tabs and the switches, and showing the view that the address names.

import { calleeBoxes, callerBoxes, plainBoxes } from "./boxes.js";
import { Selection } from "./costs.js";
import { readPage, readShape, withoutEstimates } from "./data.js";
import { element, nothing } from "./dom.js";
import { showFlamegraph } from "./flamegraph.js";
import { amount, count, percent } from "./format.js";
import { functionsView } from "./functions.js";
import { comparisonOverview, overview } from "./overview.js";
import { sourceView } from "./source.js";
import { showTimeline } from "./timeline.js";
import { address, choice, choose, numericChoice, searchTest } from "./view.js";

/** @import { Limits } from "./costs.js" */
/** @import { Choice } from "./view.js" */
/** @import { Side } from "./data.js" */

/** @type {[name: Choice, label: string][]} */
const SWITCHES = [["own", "Only my code"], ["fold", "Fold recursion"], ["observed", "Observed only"]];

const byId = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));
const page = await readPage();
const search = /** @type {HTMLInputElement} */ (byId("search"));

/**
 * @param {Choice} name
 * @param {string} label
 * @param {{isOn?: boolean, whyNot?: string | false}} options
 */
function checkbox(name, label, { isOn = choice(name) === "1", whyNot = false } = {}) {
  const input = element("input", { id: name, type: "checkbox", checked: isOn, disabled: Boolean(whyNot) });
  input.onchange = () => choose({ [name]: input.checked ? 1 : 0, zoom: null });
  return element("label", { title: whyNot }, input, ` ${label}`);
}

/**
 * @param {Choice} name
 * @param {string} label
 * @param {string[]} options
 * @param {import("./view.js").Change} reset The choices that mean nothing under another option.
 */
function menu(name, label, options, reset) {
  const select = element("select", { id: name }, ...options.map((it) => element("option", { selected: it === choice(name) }, it)));
  select.onchange = () => choose({ [name]: select.value, ...reset });
  return element("label", {}, `${label} `, select);
}

/** @param {"from" | "to"} name */
function secondsInput(name) {
  const input = element("input", { id: name, type: "number", step: "any", min: 0, value: choice(name), placeholder: name === "to" ? "end" : "start", "aria-label": `${name}, in seconds` });
  input.onchange = () => choose({ [name]: input.value });
  return input;
}

/** @type {{key: string, selection: Selection}[]} The last few, which most changes of the view leave as they are. */
let recentSelections = [];

/**
 * The samples within the limits under the switches that the address chooses, or why there are none.
 * @param {Side} side
 * @param {Limits} limits
 */
async function select(side, limits) {
  const [own, fold, observed] = SWITCHES.map(([name]) => Number(choice(name) === "1"));
  const block = side.shapes[own + 2 * fold];
  if (block === null) return "None of your own code was sampled. `--own REGEX` says which code is yours.";
  const measure = Math.max(0, side.measures.findIndex(({ name }) => name === choice("measure")));
  const [shape, key] = [await readShape(block), [side.name, block, observed, measure, ...Object.values(limits)].join()];
  const selection = recentSelections.find((it) => it.key === key)?.selection
    ?? new Selection(side, observed ? withoutEstimates(shape, side) : shape, measure, limits);
  recentSelections = [{ key, selection }, ...recentSelections.filter((it) => it.key !== key).slice(0, 3)];
  return selection;
}

/** @returns {Limits} */
function chosenLimits() {
  const [from, to] = [numericChoice("from"), numericChoice("to")].map((it) => (it === null ? null : Math.round(it * 1e9)));
  return { from: from ?? (to === null ? -Infinity : 0), to: to ?? Infinity, thread: numericChoice("thread") };
}

/**
 * @param {Side} side
 * @param {Selection | string} selection
 */
function switches(side, selection) {
  const names = side.measures.map(({ name }) => name);
  const isNarrowed = [choice("from"), choice("to"), choice("thread")].some(Boolean);
  const controls = [
    names.length > 1 && menu("measure", "Measure", names, { zoom: null, from: null, to: null }),
    ...SWITCHES.map(([name, label]) => checkbox(name, label, { whyNot: name === "observed" && !side.has_estimates && "No frame is an estimate" })),
    side.measures[0].time.some((time) => time > 0) && element("span", {}, "Seconds ", secondsInput("from"), " to ", secondsInput("to")),
    isNarrowed && element("a", { href: address({ from: null, to: null, thread: null }) }, "Show the whole run"),
  ];
  if (typeof selection === "string") return controls;
  const { measure, total, samples } = selection;
  const counted = ["samples", "unknown", "millionths"].includes(measure.unit) || measure.name === "resident" ? ""
    : ` in ${count(samples)} ${measure.is_snapshot ? "block" : "sample"}${samples === 1 ? "" : "s"}`;
  const text = `${measure.name || "total"}: ${amount(total, measure.unit)}${counted}`;
  return [...controls, element("b", { id: "total", "data-value": total, "data-samples": samples, style: "margin-left: auto" }, text)];
}

/**
 * @param {HTMLElement} main
 * @param {Selection} selection
 */
function showProfileFlamegraph(main, selection) {
  const { side, shape, total } = selection;
  const isInverted = choice("inverted") === "" ? page.is_inverted : choice("inverted") === "1";
  const matched = () => {
    const isFound = searchTest();
    const groups = side.functions.map(({ name }) => (isFound(name) ? 0 : -1));
    const [weight] = selection.inclusive(1, (node) => groups[shape.functionAt[node]]);
    return element("b", { id: "matched", "data-value": weight }, `Matched: ${percent(weight, total)}`);
  };
  const controls = [checkbox("inverted", "Inverted: callers below", { isOn: isInverted }), choice("search") && matched()];
  showFlamegraph(main, selection.remember(`boxes, ${isInverted}`, () => (isInverted ? callerBoxes : calleeBoxes)(selection)), controls);
}

async function render() {
  const hash = location.hash;
  const side = page.sides.find(({ name }) => name === choice("side")) ?? (page.comparison ? null : page.sides[0]);
  const whole = side && (await select(side, { from: -Infinity, to: Infinity, thread: null }));
  const selection = side && (await select(side, chosenLimits()));
  if (hash !== location.hash) return;
  const [main, timeline, focused] = [byId("main"), byId("timeline"), document.activeElement];
  const scrolled = [...main.querySelectorAll(".scroll[id]")].map(({ id, scrollTop }) => ({ id, scrollTop }));
  const tabs = ["Overview", "Flamegraph", ...(side ? ["Functions", "Source"] : [])];
  const tab = tabs.find((name) => name.toLowerCase() === choice("tab")) ?? tabs[0];
  const link = (/** @type {string} */ name) =>
    element("a", { id: `tab-${name}`, href: address({ tab: name.toLowerCase(), sort: null, rows: null }), "aria-current": name === tab && "page" }, name);
  byId("tabs").replaceChildren(...tabs.map(link));
  const forgotten = { zoom: null, function: null, thread: null, from: null, to: null, sort: null };
  const sides = page.comparison && menu("side", "Show", ["the change", ...page.sides.map(({ name }) => name)], forgotten);
  byId("switches").replaceChildren(...element("div", {}, sides, ...(side && selection ? switches(side, selection) : [])).childNodes);
  if (focused !== search) search.value = choice("search");
  [main, timeline].forEach((it) => it.replaceChildren());

  if (typeof selection === "string") {
    main.append(nothing(selection));
  } else if (selection) {
    if (whole instanceof Selection) showTimeline(timeline, whole, selection.limits);
    if (selection.total === 0) main.append(nothing("No sample of this measure is in this span and thread. Choose another, or show the whole run."));
    else if (tab === "Flamegraph") showProfileFlamegraph(main, selection);
    else main.append((tab === "Functions" ? functionsView : tab === "Source" ? sourceView : overview)(selection));
  } else if (page.comparison) {
    if (tab === "Flamegraph") showFlamegraph(main, plainBoxes(page.comparison.boxes), []);
    else main.append(comparisonOverview(page.comparison));
  }

  // The elements are new, but the user's place among them must stay.
  scrolled.forEach(({ id, scrollTop }) => byId(id)?.scrollTo({ top: scrollTop }));
  const sameLink = focused?.matches("a") ? [...document.links].find((it) => it.textContent.startsWith(focused.textContent)) : null;
  if (focused && !focused.isConnected) (byId(focused.id) ?? sameLink)?.focus({ preventScroll: true });
  document.body.dataset.shown = hash;
}

document.title = `${page.title} – ocaml-callgraph`;
byId("title").textContent = page.title;
search.oninput = () => location.replace(address({ search: search.value }));
window.onhashchange = window.onresize = matchMedia("(prefers-color-scheme: dark)").onchange = render;
document.onkeydown = (event) => {
  const isTyping = event.target instanceof HTMLInputElement && event.target.type !== "checkbox";
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "/") {
    event.preventDefault();
    search.focus();
  }
  byId("tabs").querySelectorAll("a")[Number.parseInt(event.key) - 1]?.click();
};
await render();
// A switch then answers at once.
for (const block of page.sides.flatMap((side) => side.shapes)) {
  await new Promise((resume) => setTimeout(resume, 50));
  if (block !== null) await readShape(block);
}
