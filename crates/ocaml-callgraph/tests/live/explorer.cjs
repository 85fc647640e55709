// Opens a page of the explorer in Chromium, and holds what it shows against the tool's own reports.
// The arguments are Chromium, the tool, the name of a check below, and that check's arguments.

const assert = require("node:assert/strict");
const { execFileSync } = require("node:child_process");
const { pathToFileURL } = require("node:url");
const { chromium } = require("playwright-core");

const [browserPath, tool, check, ...rest] = process.argv.slice(2);
const run = (...words) => execFileSync(tool, [...words, "-q"], { maxBuffer: 1 << 30 }).toString();
const json = (command, ...words) => JSON.parse(run(command, "--format", "json", ...words));
const literal = (name) => `^${name.replace(/[\\.*+?()[\]{}|^$]/g, "\\$&")}$`;
const FLAGS = { own: "--only-own", fold: "--fold-recursion", observed: "--exact-only" };
const FIELDS = { young: "died_young", "±": "standard_error_percent" };

const shown = (page) => page.waitForFunction(() => document.body.dataset.shown === location.hash);

async function open(page, choices) {
  await page.evaluate((hash) => (location.hash = hash), new URLSearchParams(choices).toString());
  await shown(page);
}

/** A table's rows, each with its cells by heading. */
async function rows(page, title) {
  return page.$$eval(`table[aria-label^="${title}"] tbody tr`, (all) =>
    all.map((row) => Object.fromEntries([...row.cells].map((cell, at) => [
      row.closest("table").rows[0].cells[at].textContent.replace(" ▾", ""),
      { text: cell.textContent, value: Number(cell.dataset.value) },
    ]))));
}

function assertShare(cell, weight, total, what) {
  assert.equal(cell.value, weight, what);
  assert.equal(cell.text, weight > 0 ? `${((100 * Math.min(weight, total)) / total).toFixed(2)}%` : "", what);
}

function assertCosts(row, entry, total) {
  const what = (heading) => `${heading} of ${entry.name}`;
  for (const heading of ["exclusive", "inclusive", "estimated", "gc", "runtime", "waiting"]) {
    if (row[heading]) assertShare(row[heading], entry[heading], total, what(heading));
    else assert.equal(entry[heading], 0, what(heading));
  }
  for (const heading of ["young", "promoted", "alive"].filter((it) => row[it])) {
    assertShare(row[heading], entry[FIELDS[heading] ?? heading], entry.allocated, what(heading));
  }
  if (row.allocated) assert.equal(row.allocated.value, entry.allocated, what("allocated"));
  if (row.lifetime) assert.equal(row.lifetime.text, entry.lifetime ?? "", what("lifetime"));
  if (row["±"]) assert.ok(Math.abs(row["±"].value - entry[FIELDS["±"]]) < 1e-3, what("±"));
}

const withoutCategory = (name) => name.replace(/^\[[\w ]+ (\S+\+0x)/, "[$1");

function named(entries, name) {
  const entry = entries.find((it) => it.name === withoutCategory(name));
  assert.ok(entry, `the report lacks ${name}`);
  return entry;
}

async function compareOverview(page, report, whole) {
  const { total, evidence, roots, resident } = whole;
  if (roots) {
    const [holders, parts] = [await rows(page, "Holders"), await rows(page, "Resident")];
    assert.deepEqual(holders.map((it) => [it.root.text, it.holds.value, it.alone.value]), roots.map((it) => [it.name, it.bytes, it.retained]));
    return assert.deepEqual(parts.map((it) => ({ part: it.part.text, bytes: it.amount.value })), resident);
  }
  const known = [evidence.whole_observed, evidence.fiber, evidence.whole_estimated, evidence.missing_frames, evidence.unknown_caller];
  assert.deepEqual((await rows(page, "How well")).map((it) => it.share.value), known.filter(Boolean).sort((a, b) => b - a));
  for (const [title, by] of [["Categories", "category"], ["Libraries", "library"]]) {
    const [entries, table] = [report("--by", by).functions.filter((it) => it.exclusive > 0), await rows(page, title)];
    assert.equal(table.length, entries.length, title);
    for (const row of table) {
      const entry = named(entries.filter((it) => (it.whose ?? "") === (row.whose?.text ?? "")), row[by].text);
      assertShare(row.share, entry.exclusive, total, title);
      if (row.inclusive) assertShare(row.inclusive, entry.inclusive, total, title);
    }
  }
}

/** Goes through every view with these choices, which `flags` give to `report`. */
async function compareViews(page, input, choices, flags) {
  const report = (...more) => json("report", input, ...flags, ...more);
  const view = (more) => open(page, { ...choices, rows: 1000, ...more });
  const whole = report();
  await view({ tab: "overview" });
  const total = await page.$eval("#total", ({ dataset }) => [Number(dataset.value), Number(dataset.samples)]);
  assert.deepEqual(total, [whole.total, whole.samples]);
  if (!whole.roots || flags.length === 0) await compareOverview(page, report, whole);
  if (!choices.own && !whole.roots && whole.memory === undefined) {
    const [own, table] = [report("--only-own").functions, await rows(page, "Your own")];
    table.forEach((row) => assertShare(row.share, named(own, row.function.text).exclusive, whole.total));
  }

  await view({ tab: "functions", sort: "inclusive" });
  const functions = await rows(page, "Functions");
  assert.equal(functions.length, whole.functions.length);
  functions.forEach((row) => assertCosts(row, named(whole.functions, row.function.text), whole.total));
  const links = await page.$$eval("#function-list td a", (all) => all.map((it) => new URLSearchParams(it.hash.slice(1)).get("function")));
  const places = [...functions.keys()].filter((at) => functions[at].inclusive.value > 0 && !functions[at].function.text.includes("["));
  const lines = report("--by", "line").functions;
  for (const at of [places[places.length >> 3], places[places.length >> 1]]) {
    const name = functions[at].function.text;
    const entry = named(report("--function", literal(name)).functions, name);
    await view({ tab: "functions", function: links[at], rows: 4 });
    for (const [title, calls] of [["Callers", entry.callers], ["Callees", entry.callees]]) {
      const table = await rows(page, title);
      assert.equal(table.length, Math.min(32, calls.length), `${title} of ${name}`);
      for (const row of table) {
        const call = named(calls, row.function.text);
        assertShare(row["of all"], call.weight, whole.total, `${title} of ${name}`);
        assertShare(row["of it"], call.weight, entry.inclusive, `${title} of ${name}`);
        assert.equal(row.estimated?.value ?? 0, call.estimated, `estimated ${title} of ${name}`);
      }
    }
    await view({ tab: "source", function: links[at], rows: 1 });
    const source = await rows(page, "Source");
    for (const line of lines.filter((it) => it.function === name && it.line)) {
      const row = source.find((it) => it.line.text === String(line.line));
      assertCosts(row, line, whole.total);
      if (line.blocks) assert.equal(row.allocates.text, `blocks of ${line.blocks.join(", ")} bytes`);
    }
    await view({ tab: "flamegraph", search: literal(name) });
    assert.equal(await page.$eval("#matched", (it) => Number(it.dataset.value)), entry.inclusive);
  }
}

/** Drags over the middle of the timeline, and gives the span as choices and as a flag. */
async function drag(page) {
  const { x, y, width } = await page.locator("#tracks").boundingBox();
  await page.mouse.move(x + 0.3 * width, y + 20);
  await page.mouse.down();
  await page.mouse.move(x + 0.9 * width, y + 20);
  await page.mouse.up();
  await shown(page);
  const [from, to] = [await page.inputValue("#from"), await page.inputValue("#to")];
  assert.ok(Number(from) > 0 && Math.abs(to / from - 3) < 0.1, `${from} to ${to}`);
  return [{ from, to }, ["--time", `+${from},+${to}`]];
}

const checks = {
  async figures(page, input, ...events) {
    await compareViews(page, input, {}, []);
    const [span, spanFlags] = (await page.$("#tracks")) ? await drag(page) : [{}, []];
    for (const switches of [[], ["own"], ["fold"], ["observed"], ["own", "fold", "observed"]]) {
      const choices = { ...span, ...Object.fromEntries(switches.map((name) => [name, 1])) };
      await compareViews(page, input, choices, [...spanFlags, ...switches.map((name) => FLAGS[name])]);
    }
    for (const measure of events) await compareViews(page, input, { ...span, measure }, [...spanFlags, "--event", measure]);
  },

  async comparison(page, old, changed) {
    const diff = json("diff", old, changed);
    await open(page, { rows: 1000 });
    assert.ok((await page.textContent("main")).includes(`Cause: ${diff.causes[0].name}`));
    const table = await rows(page, "Functions");
    assert.equal(table.length, diff.functions.length);
    for (const row of table) {
      const { exclusive, inclusive } = named(diff.functions, row.function.text);
      assert.deepEqual([row.verdict.text, row["inclusive verdict"].text], [exclusive.verdict, inclusive.verdict]);
      assert.deepEqual(
        ["old exclusive", "new exclusive", "inclusive change"].map((heading) => row[heading].value),
        [exclusive.before, exclusive.after, inclusive.change]);
    }
    await open(page, { tab: "flamegraph" });
    assert.match(await page.textContent(".legend"), /grew/);
    await compareViews(page, old, { side: "old" }, []);
    await compareViews(page, changed, { side: "new" }, []);
  },

  /** The stacks are `main;<script>…;inner 25` and `main;other 75`. */
  async keyboard(page) {
    const press = async (...keys) => {
      for (const key of keys) await page.keyboard.press(key);
      await shown(page);
      return page.textContent("#details");
    };
    await press("2");
    await page.focus("#flames");
    assert.match(await press("ArrowDown", "ArrowDown"), /^other75\.00%/);
    assert.match(await press("ArrowRight", "Enter"), /^<\/script><script>alert\(1\)<\/script>25\.00%/);
    assert.match(await press("ArrowDown"), /^inner25\.00%/);
    await page.reload();
    await shown(page);
    assert.match(await page.textContent("#details"), /^<\/script>/);
    await page.goBack();
    await shown(page);
    assert.match(await page.textContent("#details"), /^Click a box/);
    await page.check("#inverted");
    await shown(page);
    await page.focus("#flames");
    assert.match(await press("ArrowDown", "ArrowRight", "ArrowDown", "ArrowDown"), /^main25\.00%/);
    await press("/", "i", "n", "n");
    assert.equal(await page.textContent("#matched"), "Matched: 25.00%");
    assert.match(await page.textContent("#timeline"), /no timeline, since/);
    for (const tab of ["overview", "flamegraph", "functions", "source"]) {
      await open(page, { tab, function: "1e9", zoom: "x.-4", rows: -1, sort: "?", search: "(", measure: "?" });
      await open(page, { tab, own: 1 });
      assert.match(await page.textContent("main"), /None of your own code/);
      await open(page, { tab, from: 5 });
      assert.match(await page.textContent("main"), /No sample/);
    }
  },

  async source(page, name, text) {
    await open(page, { tab: "source", search: name });
    assert.ok((await page.textContent("main")).includes(text), await page.textContent("main"));
  },
};

async function main() {
  const browser = await chromium.launch({ executablePath: browserPath });
  try {
    const [page, url, faults] = [await browser.newPage({ viewport: { width: 1366, height: 680 } }), pathToFileURL("page.html").href, []];
    page.on("request", (request) => request.url().split("#")[0] !== url && faults.push(`request of ${request.url()}`));
    page.on("console", (message) => faults.push(message.text()));
    page.on("dialog", (dialog) => faults.push(dialog.message()));
    page.on("pageerror", (error) => faults.push(error.stack));
    try {
      await page.goto(url);
      await shown(page);
      await checks[check](page, ...rest);
    } finally {
      assert.deepEqual(faults, []);
    }
  } finally {
    await browser.close();
  }
}

main();
