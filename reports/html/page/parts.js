// Pieces that several views use.

/** A sign and a word, so that colour is never all that tells a verdict. */
function badge(verdict, text = verdict.word) {
  return html(`span.badge.${verdict.name}`,
    html("span.sign", { "aria-hidden": true }, verdict.sign), html("span", text));
}

/** "3 failed" and "97 passed", or for a single run "failed". */
function countBadges(cells) {
  if (totalOf(cells) === 1) return [badge(worstOf(cells))];
  return VERDICTS.filter((verdict) => verdictCount(cells, verdict) > 0).map((verdict) =>
    badge(verdict, `${formatCount(verdictCount(cells, verdict))} ${verdict.word}`));
}

const title = (...children) => html("h1", { tabindex: -1 }, children);
const section = (heading, ...children) => html("section", html("h2", heading), children);
const note = (...children) => html("p.note", children);
const joined = (items, separator) => items.map((item, i) => [i > 0 && separator, item]);

/** Renders `size` of the items into `list`, and returns the button that adds more. */
function paged(list, items, size, render) {
  const button = html("button.more", { click: () => showMore().querySelector("a")?.focus() });
  let shown = 0;
  function showMore() {
    const nodes = items.slice(shown, (shown += size)).map(render);
    list.append(...nodes);
    button.hidden = shown >= items.length;
    fill(button, `Show more (${formatCount(items.length - shown)} left)`);
    return nodes[0];
  }
  showMore();
  return button;
}

/** A column has a `head` and a `cell(item)`, and may have a `style`. The first one names the row. */
function table(label, columns, items, size = 100) {
  const styled = (tag, column) => (column.style ? `${tag}.${column.style}` : tag);
  const row = (item) => html("tr", columns.map((column, i) => i === 0
    ? html(styled("th", column), { scope: "row" }, column.cell(item))
    : html(styled("td", column), column.cell(item))));
  const head = columns.map((column) => html(styled("th", column), { scope: "col" }, column.head));
  const body = html("tbody");
  return [
    html("div.panel.scrolls", { role: "region", "aria-label": label, tabindex: 0 },
      html("table", html("thead", html("tr", head)), body)),
    paged(body, items, size, row),
  ];
}

const numberColumn = (head, cell) => ({ head, cell, style: "number" });

/** For whatever has `stats`. */
const STATS_COLUMNS = [
  numberColumn("Tasks done", ({ stats }) => formatCount(stats.completed)),
  numberColumn("Tasks failed", ({ stats }) => formatCount(stats.failed)),
  numberColumn("Moved", ({ stats }) => formatBytes(stats.bytes)),
  numberColumn("Failovers", ({ stats }) => formatCount(stats.failovers)),
  numberColumn("Longest stall", ({ stats }) => formatTime(stats.stall)),
];

/** A strip of [name, value]. */
function figureStrip(figures) {
  return html("dl.panel.figures",
    figures.map(([name, value]) => html("div", html("dt", name), html("dd", value))));
}

const statsFigures = (owner) => STATS_COLUMNS.map((column) => [column.head, column.cell(owner)]);

/** Where the clipboard is denied, as on a page served over plain HTTP, it selects the text. */
function copyable(text) {
  const code = html("code", text);
  const button = html("button", { "aria-live": "polite", click: copy }, "Copy");
  async function copy() {
    try {
      await navigator.clipboard.writeText(text);
      fill(button, "Copied");
    } catch {
      getSelection().selectAllChildren(code);
      fill(button, "Selected");
    }
    setTimeout(() => fill(button, "Copy"), 2000);
  }
  return html("div.panel.copyable", code, button);
}

function about({ description, source }) {
  const link = /^https?:\/\//i.test(source ?? "") && html("a", { href: source, rel: "noreferrer" }, source);
  return [description && html("p.prose", description), source && note("Source: ", link || source)];
}
