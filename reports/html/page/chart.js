// The timeline's time axis, and its charts of throughput and latency.

const CHART_HEIGHT = 72;

/**
 * Start-up, traffic and recovery each get a share of the width, since a run may spend far longer
 * waiting for a deadline than it did under faults.
 */
function timeAxis({ start, healing, end }, left, right) {
  const width = right - left;
  const recovery = end > healing ? Math.min(Math.max(1 - healing / end, 0.07), 0.22) : 0;
  const [origin, healed] = [left + Math.max(0.02 * width, 10), right - recovery * width];
  const phases = [
    { name: "", from: start, to: 0, left, right: origin },
    { name: "traffic", from: 0, to: Math.min(healing, end), left: origin, right: healed },
    { name: "recovery", from: healing, to: end, left: healed, right },
  ].filter((phase) => phase.to > phase.from);
  function x(time) {
    const phase = phases.find(({ to }) => time <= to);
    if (!phase) return right;
    const part = Math.max(time - phase.from, 0) / (phase.to - phase.from);
    return phase.left + part * (phase.right - phase.left);
  }
  return { left, right, phases, x };
}

/** Round times in the traffic, and the run's end, as far as their labels have room. */
function ticksOf(axis) {
  const traffic = axis.phases.find(({ name }) => name === "traffic");
  if (!traffic) return [];
  const step = roundUp(traffic.to / Math.max((traffic.right - traffic.left) / 70, 1));
  const times = Array.from({ length: Math.floor(traffic.to / step + 1e-6) + 1 }, (_, i) => i * step);
  const end = axis.phases.at(-1).to;
  return axis.x(end) - axis.x(times.at(-1)) > 56 ? [...times, end] : times;
}

function drawTicks(axis, y) {
  return ticksOf(axis).map((time) =>
    svg("text.tick", { x: axis.x(time), y, "text-anchor": "middle" }, formatTime(time)));
}

function box(selector, axis, { from, to }, y, height, least = 1) {
  const x = axis.x(from);
  return svg(`rect.${selector}`, { x, y, height, width: Math.max(axis.x(to) - x, least) });
}

/** The buckets, each with its `from`, and with zeros for what results.json leaves out. */
function bucketsOf(timeline) {
  const zeros = { completed: 0, failed: 0, bytes: 0, mean_ns: 0, max_ns: 0 };
  return timeline.buckets
    .map((bucket, i) => ({ ...zeros, ...bucket, from: timeline.buckets[i - 1]?.to ?? 0 }))
    .filter(({ from, to }) => to > from);
}

const rateOf = ({ from, to, bytes }) => bytes / (to - from);

/** A scale has `marks` to label, and `part(value)`, which is from 0 at the foot to 1 at the top. */
function linearScale(most) {
  const top = roundUp(most || 1);
  return { marks: most > 0 ? [0, top / 2, top] : [0], part: (value) => value / top };
}

function logScale(least, most) {
  const [low, high] = [Math.floor(Math.log10(least)), Math.ceil(Math.log10(most))];
  const powers = (high - low) % 2 === 0 ? [low, (low + high) / 2, high] : [low, high];
  return {
    marks: powers.map((power) => 10 ** power),
    part: (value) => (Math.log10(Math.max(value, least)) - low) / (high - low),
  };
}

/** A level for each bucket that has a value, joined to that of the one before. */
function steps(axis, buckets, y) {
  return buckets.map((bucket, i) => {
    const move = buckets[i - 1]?.to === bucket.from ? "L" : "M";
    return `${move}${axis.x(bucket.from)},${y(bucket)}H${axis.x(bucket.to)}`;
  }).join("");
}

function drawChart(axis, top, { name, scale, format, faults }, drawSeries) {
  const y = (value) => top + CHART_HEIGHT * (1 - scale.part(value));
  const shade = (span) => box(span.count > 1 ? "fault.joined" : "fault", axis, span, top, CHART_HEIGHT, 1.5);
  // Too thin to be seen in the shade's pale tone.
  const isThin = ({ from, to }) => axis.x(to) - axis.x(from) < 2;
  return svg("g.chart",
    svg("text.label", { x: axis.left, y: top - 8 }, name),
    svg("g.shade", faults.filter((span) => !isThin(span)).map(shade)),
    svg("g.instants", faults.filter(isThin).map(shade)),
    scale.marks.map((value) => [
      svg("path.grid", { d: `M${axis.left},${y(value)}H${axis.right}` }),
      svg("text.tick", { x: axis.left - 8, y: y(value) + 4, "text-anchor": "end" },
        value === 0 ? "0" : format(value)),
    ]),
    drawSeries(y));
}

function drawThroughput(axis, top, buckets, faults) {
  const scale = linearScale(Math.max(0, ...buckets.map(rateOf)));
  return drawChart(axis, top, { name: "Throughput", scale, format: formatRate, faults }, (y) => {
    const d = steps(axis, buckets, (bucket) => y(rateOf(bucket)));
    return d && [svg("path.area", { d: `${d}V${y(0)}H${axis.x(0)}Z` }), svg("path.line", { d })];
  });
}

function drawLatency(axis, top, buckets, faults) {
  const busy = buckets.filter((bucket) => bucket.completed > 0);
  const least = Math.max(Math.min(...busy.map((bucket) => bucket.mean_ns)), 1);
  const most = Math.max(0, ...busy.map((bucket) => bucket.max_ns));
  const wide = most > 30 * least;
  const chart = {
    name: ["Latency", svg("tspan.tick", `  mean, and worst as dots${wide ? "; log scale" : ""}`)],
    scale: wide ? logScale(least, most) : linearScale(most),
    format: (ns) => formatTime(ns / 1e9),
    faults,
  };
  return drawChart(axis, top, chart, (y) => [
    svg("path.line", { d: steps(axis, busy, (bucket) => y(bucket.mean_ns)) }),
    busy.filter((bucket) => y(bucket.mean_ns) - y(bucket.max_ns) > 2).map(({ from, to, max_ns }) =>
      svg("circle.worst", { cx: axis.x((from + to) / 2), cy: y(max_ns), r: 1.75 })),
  ]);
}
