// The benchmarks: each one's ratio to its baseline, by commit.

function unpackBenchmarks(data) {
  return (data.benchmarks ?? []).map(([name, baseline, leg, lower, target, setup, rows]) => {
    const points = rows.map(([commit, run, ratio, noise, usual, limit, slow]) =>
      ({ commit, run, ratio, noise, usual, limit, slow }));
    return { name, baseline, leg, lower, target, setup, points, last: points.at(-1) };
  });
}

const formatRatio = (ratio) => String(Number(ratio.toPrecision(3)));
const commitOf = (point) => formatCommit(point.commit) || point.run || "unknown";
const benchmarkAddress = ({ name, baseline, leg }) => addressOf({ benchmark: name, baseline, leg });
const targetText = ({ lower, target }) => `${lower ? "≤" : "≥"} ${formatRatio(target)}`;
const missesTarget = ({ lower, target, last }) => target > 0 && (lower ? last.ratio > target : last.ratio < target);

function benchmarkBadge(benchmark) {
  if (benchmark.last.slow) return badge(FAIL, "slowdown");
  if (!benchmark.target) return badge(SKIPPED, "no target");
  return missesTarget(benchmark) ? badge(INCONCLUSIVE, `misses ${targetText(benchmark)}`)
    : badge(PASS, `meets ${targetText(benchmark)}`);
}

/** The commits between which its present slowdown began. */
function slowdownNote({ points }) {
  const good = points.findLastIndex((point) => !point.slow);
  if (good === points.length - 1) return null;
  if (good < 0) return note("It has been slow in every run that is shown.");
  return note("It began in ", html("code", `${commitOf(points[good])}..${commitOf(points[good + 1])}`), ".");
}

function drawTrend(benchmark, width, height) {
  const { points, target } = benchmark;
  const [left, right, top, foot] = [44, width - 12, 8, height - 22];
  const scale = linearScale(Math.max(target, ...points.map(({ ratio }) => ratio)));
  const y = (ratio) => foot - (foot - top) * Math.min(scale.part(ratio), 1);
  const x = (i) => left + (right - left) * (i + 0.5) / points.length;
  const across = (ratio) => `M${left},${y(ratio)}H${right}`;
  const spacing = Math.ceil(points.length * 90 / (right - left));
  const label = `${benchmark.name} against ${benchmark.baseline}, by commit`;
  return svg("svg.trend", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": visible(label) },
    scale.marks.map((value) => [
      svg("path.grid", { d: across(value) }),
      svg("text.tick", { x: left - 8, y: y(value) + 4, "text-anchor": "end" }, formatRatio(value)),
    ]),
    target > 0 && svg("path.target", { d: across(target) }),
    svg("path.line", { d: points.map(({ ratio }, i) => `${i ? "L" : "M"}${x(i)},${y(ratio)}`).join("") }),
    points.map((point, i) => [
      svg("path.noise", { d: `M${x(i)},${y(point.ratio * (1 + point.noise))}V${y(point.ratio / (1 + point.noise))}` }),
      svg(point.slow ? "circle.slow" : "circle.worst", { cx: x(i), cy: y(point.ratio), r: point.slow ? 4 : 2.5 },
        svg("title", `${commitOf(point)}: ${formatRatio(point.ratio)}${point.slow ? ", a slowdown" : ""}`)),
      (points.length - 1 - i) % spacing === 0 && svg("text.tick.commit",
        { x: Math.min(x(i), width - 36), y: height - 6, "text-anchor": "middle" }, commitOf(point).slice(0, 10)),
    ]));
}

function benchmarkCard(benchmark, showsLeg) {
  const { name, baseline, leg, last } = benchmark;
  return html("li.panel",
    html("a", { href: benchmarkAddress(benchmark) }, name),
    html("p.facts",
      html("span", html("b", formatRatio(last.ratio)), ` of ${baseline}`, showsLeg && `, in ${leg}`),
      benchmarkBadge(benchmark)),
    slowdownNote(benchmark),
    drawTrend(benchmark, 320, 120));
}

function benchmarksBadge(benchmarks) {
  const slow = benchmarks.filter(({ last }) => last.slow).length;
  const missed = benchmarks.filter(missesTarget).length;
  const problems = [slow > 0 && countOf(slow, "slowdown"), missed > 0 && `${countOf(missed, "target")} missed`];
  const text = [countOf(benchmarks.length, "benchmark"), ...problems.filter(Boolean)].join(", ");
  return badge(slow > 0 ? FAIL : missed > 0 ? INCONCLUSIVE : PASS, text);
}

const benchmarksSection = ({ benchmarks }) => benchmarks.length > 0 &&
  section("Benchmarks", html("a.badges", { href: "#benchmarks" }, benchmarksBadge(benchmarks)));

const TREND_KEY = "Each point is one run's ratio to the baseline, with a bar for its noise. The dashed line is the target.";

function benchmarksView({ benchmarks }) {
  const showsLeg = new Set(benchmarks.map(({ leg }) => leg)).size > 1;
  const list = html("ul.trends");
  const slowFirst = [...benchmarks].sort((a, b) => b.last.slow - a.last.slow);
  return {
    name: "Benchmarks",
    content: [
      title(benchmarksBadge(benchmarks)),
      note(TREND_KEY),
      list,
      paged(list, slowFirst, 60, (benchmark) => benchmarkCard(benchmark, showsLeg)),
    ],
  };
}

function benchmarkView(benchmark) {
  const { name, baseline, leg, lower, setup, points } = benchmark;
  const ifJudged = (key) => (point) => (point.usual > 0 ? formatRatio(point[key]) : "");
  const columns = [
    { head: "Commit", cell: (point) => html("code", commitOf(point)) },
    { head: "Run", cell: (point) => point.run },
    numberColumn("Ratio", (point) => (point.slow ? badge(FAIL, formatRatio(point.ratio)) : formatRatio(point.ratio))),
    numberColumn("Noise", ({ noise }) => (noise > 0 ? `${formatRatio(100 * noise)}%` : "")),
    numberColumn("Usual", ifJudged("usual")),
    numberColumn("Slow beyond", ifJudged("limit")),
  ];
  return {
    name,
    content: [
      title(`${name} against ${baseline}`),
      html("p.facts", benchmarkBadge(benchmark), html("span", `${lower ? "lower" : "higher"} is better`),
        html("span", `leg ${leg}`), setup && html("span", setup)),
      slowdownNote(benchmark),
      section("By commit",
        html("div.panel", drawTrend(benchmark, Math.min(Math.max(innerWidth - 48, 320), 1070), 240)), note(TREND_KEY)),
      section("Runs", table("Ratios by commit", columns, [...points].reverse())),
    ],
  };
}
