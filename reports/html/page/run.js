// One run: what broke, how to replay it, and what happened on the way.

function violationItem({ promise, message }, verdict) {
  const [headline, ...story] = message.split("\n");
  return html("li",
    verdict === FAIL ? badge(FAIL, promise) : badge(verdict, `${promise}, as demanded`),
    html("div", html("p.what", headline), story.map((line) => html("p.headline", line))));
}

function outcome(run) {
  const brief = run.promise ? [{ promise: run.promise, message: run.headline ?? "" }] : [];
  const violations = run.detail?.violations ?? brief;
  const reason = run.detail?.reason ?? (!run.promise && run.headline);
  const list = html("ul.panel.problems.violations");
  return [
    reason && html("p.panel.warning", reason),
    run.detail?.not_judged && html("p.panel.warning", `Not judged: ${run.detail.not_judged.join(", ")}`),
    violations.length > 0 && [list, paged(list, violations, 6, (each) => violationItem(each, run.verdict))],
  ];
}

function timelineSection(run) {
  if (run.detail?.timeline) {
    return section("Timeline", timelineFigure(run.detail),
      note("Point at a moment, or use the arrow keys. Times count from the start of traffic; the grey start-up and recovery have scales of their own.",
        run.mode === "sim" && " Speeds and times are the simulator's, not those of any hardware.",
        run.mode === "lockstep" && " Times are virtual, so speeds are not those of any hardware."));
  }
  if (run.verdict === SKIPPED) return null;
  return section("Timeline", note(run.detail && !run.hash
    ? "There is none, as the run did not reach its end."
    : "A large campaign keeps the timelines of only a few failures of each kind. To see this one, replay it and give its results to moonquake report."));
}

/** A line is "0.015000 s a: rail_down peer=b". */
function eventItem(line) {
  const [, time, who, what] = /^(-?[\d.]+ s) (.*?): (.*)$/s.exec(line) ?? [line, "", "", line];
  return html(what.startsWith("fault ") ? "li.by-fault" : "li",
    html("span.quiet", time), html("span", who), html("span", what));
}

function eventsSection({ events, violations }) {
  if (!events) return null;
  return section(violations.length > 0 ? "Events that led to it" : "Last events",
    html("ol.panel.events", events.map(eventItem)));
}

function outputSection({ output }) {
  return output && section("What the process printed",
    html("pre.panel.scrolls", { tabindex: 0, role: "region", "aria-label": "Output" }, output));
}

function figuresSection(run) {
  const figures = [
    ["Tasks submitted", formatCount(run.stats.submitted)],
    ...statsFigures(run),
    ["Simulated time", formatTime(run.simulated)],
    ["Wall time", formatTime(run.wall)],
  ];
  const faultColumns = [
    {
      head: "Fault, in the scenario's order",
      style: "wide",
      cell: (fault) => [html("span.quiet", `${run.detail.faults.indexOf(fault) + 1}. `), fault.do],
    },
    numberColumn("Fired", (fault) => formatCount(fault.fired)),
    numberColumn("Hits", (fault) => formatCount(fault.hits)),
  ];
  return run.stats.submitted > 0 && section("Figures",
    figureStrip(figures),
    run.detail?.faults.length > 0 && table("Faults", faultColumns, run.detail.faults));
}

function sameSeed(run) {
  const others = run.cell.scenario.cells.flatMap((cell) => runsOfSeed(cell, run.seed))
    .filter((other) => other !== run).slice(0, 12);
  return others.length > 0 && html("p.facts", html("span", "The same seed:"), others.map((other) =>
    html("a.badges", { href: runAddress(other) }, badge(other.verdict, `${other.verdict.word} in ${other.cell.leg}`))));
}

function runView(run) {
  const { scenario, leg } = run.cell;
  const failed = run.verdict === FAIL;
  return {
    name: `${scenario.name}, seed ${run.seed}`,
    content: [
      title(scenario.name, html("span.quiet", ` seed ${run.seed}`)),
      html("p.facts", badge(run.verdict), html("span", `leg ${leg}`), run.mode && html("span", run.mode),
        run.commit && html("span", "commit ", html("code", formatCommit(run.commit))),
        run.hash && html("span", "trace ", html("code", run.hash))),
      sameSeed(run),
      !failed && about(scenario),
      outcome(run),
      run.replay && section("Replay", copyable(run.replay)),
      timelineSection(run),
      run.detail && [outputSection(run.detail), eventsSection(run.detail)],
      figuresSection(run),
      failed && (scenario.description || scenario.source) && section("The scenario", about(scenario)),
    ],
  };
}
