// The timeline's lanes: for each node its faults, its life line and its events.

/** The last one takes every event that no other names. `row` counts down from the life line. */
const MARKS = [
  { style: "lost", label: "task failed", row: 2.7, path: "m-3,-3l6,6m0,-6l-6,6",
    events: ["task_failed", "message_rejected"] },
  { style: "moved", label: "failover", row: 2.7, path: "m0,-4l4,4l-4,4l-4,-4z", events: ["failover"] },
  { style: "fell", label: "rail or connection lost", row: 0.9, path: "m-4,-3h8l-4,7z",
    events: ["rail_down", "connection_closed", "session_closed"] },
  { style: "rose", label: "connected", row: 1.7, path: "m-4,3h8l-4,-7z", events: ["rail_up", "connected"] },
  { style: "other", label: "other event", row: 0, path: "m0,-4v8", events: [] },
];

const markOf = (event) => MARKS.find(({ events }) => events.includes(event)) ?? MARKS.at(-1);
const drawMark = (mark, x, y) => svg(`path.mark.${mark.style}`, { d: `M${x},${y}${mark.path}` });

/** "kill", of "{do: kill, node: a}". */
const actionOf = (fault) => /^\{do: (\w+)/.exec(fault)?.[1] ?? fault;

/** A lane's spans of one kind ("states", "faults" or "events"), each with its track's name. */
function spansOf(lane, kind) {
  return (lane[kind] ?? []).flatMap(({ name, spans }) => spans.map((span) => ({ ...span, name })));
}

/** Labels each span where that would not run into the label before it. */
function drawFaultNames(axis, faults, y) {
  let free = -Infinity;
  let last = "";
  return faults.sort((a, b) => a.from - b.from).map((span) => {
    const text = actionOf(span.name) + (span.count > 1 ? ` ×${span.count}` : "");
    const x = Math.min(axis.x(span.from), axis.right - 6 * text.length);
    if (x < free || text === last) return null;
    [free, last] = [x + 6 * text.length + 10, text];
    return svg("text.fault-name", { x, y }, text);
  });
}

function drawEvent(axis, span, y) {
  const mark = markOf(span.name);
  const [from, to] = [axis.x(span.from), axis.x(span.to)];
  if (to - from < 4) return drawMark(mark, from, y);
  return [svg(`path.train.${mark.style}`, { d: `M${from},${y}H${to}` }),
    drawMark(mark, from, y), drawMark(mark, to, y)];
}

/** Where a lane's parts lie, from its top. Many lanes are drawn closer, with no faults' names. */
function laneLayout(count) {
  return count <= 10
    ? { height: 68, names: 13, faults: 17, life: 30, pitch: 11 }
    : { height: 34, faults: 2, life: 12, pitch: 6 };
}

function drawLane(axis, top, lane, layout) {
  const life = top + layout.life;
  const faults = spansOf(lane, "faults");
  const room = Math.floor((axis.left - 8) / 8);
  const name = lane.node.length > room
    ? `${lane.node.slice(0, room - 5)}…${lane.node.slice(-4)}` : lane.node;
  return svg("g.lane",
    svg("path.grid", { d: `M0,${top}H${axis.right}` }),
    svg("text.label", { x: axis.left - 8, y: life + 4, "text-anchor": "end" }, name, svg("title", lane.node)),
    svg("path.life", { d: `M${axis.left},${life}H${axis.right}` }),
    // The longest first, so that none hides a shorter one.
    [...faults].sort((a, b) => b.to - b.from - (a.to - a.from)).map((span) =>
      box(span.count > 1 ? "fault.joined" : "fault", axis, span, top + layout.faults, 5, 3)),
    layout.names && drawFaultNames(axis, faults, top + layout.names),
    spansOf(lane, "states").map((span) =>
      box(span.name === "frozen" ? "frozen" : "down", axis, span, life - 5, 10, 3)),
    spansOf(lane, "events").map((span) =>
      drawEvent(axis, span, life + markOf(span.name).row * layout.pitch)));
}

/** The fill of a frozen node. */
function drawHatching() {
  return svg("pattern",
    { id: "hatching", width: 4, height: 4, patternUnits: "userSpaceOnUse", patternTransform: "rotate(45)" },
    svg("rect.paper", { width: 4, height: 4 }), svg("rect.stripe", { width: 1.5, height: 4 }));
}

/** Explains what the lanes show, and no more. */
function legend(lanes) {
  const all = (kind) => lanes.flatMap((lane) => spansOf(lane, kind));
  const entry = (shape, label) =>
    html("li", svg("svg", { width: 16, height: 12, "aria-hidden": true }, shape), label);
  const swatch = (style) => svg(`rect.${style}`, { x: 1, y: 2, width: 14, height: 8 });
  const states = new Set(all("states").map(({ name }) => name));
  const marks = new Set(all("events").map(({ name }) => markOf(name)));
  return html("ul.legend",
    all("faults").length > 0 && entry(swatch("fault"), "fault"),
    ["down", "frozen"].filter((state) => states.has(state)).map((state) => entry(swatch(state), `node ${state}`)),
    MARKS.filter((mark) => marks.has(mark)).map((mark) => entry(drawMark(mark, 8, 6), mark.label)));
}
