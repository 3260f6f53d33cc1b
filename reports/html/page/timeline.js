// A run's timeline: the charts and lanes on one axis, and a cursor that puts a moment into words.

const MOST_LANES_READ = 8;

function drawPhases(axis, bottom) {
  return axis.phases.map((phase) => [
    phase.name !== "traffic" && box("calm", axis, phase, 20, bottom - 20),
    phase.name === "recovery" && phase.right - phase.left > 52 &&
      svg("text.tick", { x: phase.right - 4, y: 33, "text-anchor": "end" }, phase.name),
  ]);
}

/** A line for each, and a flag for the first, of which the others are mostly echoes. */
function drawViolations(axis, violations, bottom) {
  return violations.map(({ promise, time }, i) => {
    const x = axis.x(time);
    const flipped = x > (axis.left + axis.right) / 2;
    return svg("g.violation",
      svg("path", { d: `M${x},${i === 0 ? 2 : 20}V${bottom}` }),
      i === 0 && svg("text", { x: x + (flipped ? -6 : 6), y: 13, "text-anchor": flipped ? "end" : "start" },
        `✕ ${promise} at ${formatTime(time, 6)}`));
  });
}

function drawTimeline(timeline, buckets, violations, width) {
  const axis = timeAxis(timeline, width < 600 ? 72 : 104, width - 24);
  const faults = timeline.lanes.flatMap((lane) => spansOf(lane, "faults"));
  const layout = laneLayout(timeline.lanes.length);
  const throughputTop = 42;
  const latencyTop = throughputTop + CHART_HEIGHT + 36;
  const lanesTop = latencyTop + CHART_HEIGHT + 30;
  const bottom = lanesTop + timeline.lanes.length * layout.height;
  const cursor = svg("rect.cursor", { y: 20, height: bottom - 20 });
  const picture = svg("svg", { width, height: bottom + 4, "aria-hidden": true },
    drawHatching(),
    drawPhases(axis, bottom),
    drawThroughput(axis, throughputTop, buckets, faults),
    drawLatency(axis, latencyTop, buckets, faults),
    drawTicks(axis, lanesTop - 11),
    timeline.lanes.map((lane, i) => drawLane(axis, lanesTop + i * layout.height, lane, layout)),
    cursor,
    drawViolations(axis, violations, bottom));
  return { axis, cursor, picture };
}

/** What was in force on the node, and what happened there, in that slice of time. */
function describeLane(lane, slice) {
  const meets = ({ from, to }) => from < slice.to && (to > slice.from || from >= slice.from);
  const within = ({ from, to }) => from >= slice.from && to < slice.to;
  const counts = new Map();
  for (const span of spansOf(lane, "events").filter(meets)) {
    // Of a joined span that reaches beyond the slice, the share that fell in it is not known.
    counts.set(span.name, (counts.get(span.name) ?? 0) + (within(span) ? span.count : NaN));
  }
  const names = (kind) => new Set(spansOf(lane, kind).filter(meets).map(({ name }) => name));
  const events = [...counts].map(([name, count]) =>
    Number.isNaN(count) ? `${name} (around here)` : name + (count > 1 ? ` ×${count}` : ""));
  return [...names("states"), ...names("faults"), ...events].join(", ");
}

function describeSlice(timeline, slice) {
  const traffic = [
    slice.completed > 0 && formatRate(rateOf(slice)),
    slice.completed > 0 ? `${countOf(slice.completed, "task")} done` : "no task done",
    slice.failed > 0 && `${formatCount(slice.failed)} failed`,
    slice.completed > 0 && `mean ${formatTime(slice.mean_ns / 1e9)}, worst ${formatTime(slice.max_ns / 1e9)}`,
  ];
  const when = slice.to <= 0 ? "Start-up" : `${formatTime(slice.from, 5)} to ${formatTime(slice.to, 5)}`;
  const lanes = timeline.lanes.map((lane) => [lane.node, describeLane(lane, slice)])
    .filter(([, text]) => text);
  const more = lanes.splice(MOST_LANES_READ).length;
  return [[when, traffic.filter(Boolean).join(", ")], ...lanes,
    ...(more > 0 ? [["", `and ${countOf(more, "more node")}`]] : [])];
}

function timelineFigure({ timeline, violations }) {
  const buckets = bucketsOf(timeline);
  const slices = [{ from: timeline.start, to: 0 }, ...buckets];
  const timed = violations.slice(0, timeline.violation_times?.length ?? 0)
    .map(({ promise }, i) => ({ promise, time: timeline.violation_times[i] }));
  const readout = html("dl.readout", { "aria-hidden": true });
  const plot = html("div.plot", {
    role: "slider",
    tabindex: 0,
    "aria-label": "Time in the run",
    "aria-valuemin": 0,
    "aria-valuemax": slices.length - 1,
    pointermove: point,
    pointerdown: point,
    keydown: press,
  });
  const firstFault = Math.min(timeline.healing,
    ...timeline.lanes.flatMap((lane) => spansOf(lane, "faults").map(({ from }) => from)));
  const opening = timed[0]?.time ?? (firstFault < timeline.healing ? Math.max(firstFault, 0) : 0);
  let current = slices.findLastIndex(({ from }) => from <= opening);
  let drawn;

  function select(index) {
    current = Math.min(Math.max(index, 0), slices.length - 1);
    const slice = slices[current];
    const lines = describeSlice(timeline, slice);
    drawn.cursor.setAttribute("x", drawn.axis.x(slice.from));
    drawn.cursor.setAttribute("width", Math.max(drawn.axis.x(slice.to) - drawn.axis.x(slice.from), 1));
    plot.setAttribute("aria-valuenow", current);
    plot.setAttribute("aria-valuetext", lines.map((line) => line.join(": ")).join("; "));
    fill(readout, lines.map(([name, text]) => [html("dt", name), html("dd", text)]));
  }
  function point(event) {
    const x = event.clientX - plot.getBoundingClientRect().left;
    select(slices.findLastIndex(({ from }) => drawn.axis.x(from) <= x));
  }
  function press(event) {
    const moves = { ArrowLeft: -1, ArrowRight: 1, PageUp: -10, PageDown: 10, Home: -Infinity, End: Infinity };
    if (!(event.key in moves) || event.altKey || event.metaKey) return;
    event.preventDefault();
    select(current + moves[event.key]);
  }
  function draw() {
    const width = plot.clientWidth;
    if (width === 0 || width === drawn?.width) return;
    drawn = { width, ...drawTimeline(timeline, buckets, timed, width) };
    fill(plot, drawn.picture);
    select(current);
  }
  // The width is known only once the figure is in the page.
  queueMicrotask(draw);
  new ResizeObserver(() => requestAnimationFrame(draw)).observe(plot);
  return html("figure.panel", plot, legend(timeline.lanes), readout);
}
