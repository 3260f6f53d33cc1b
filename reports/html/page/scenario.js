// One scenario: what it is for, its totals in each leg, and its seeds.

const LEG_COLUMNS = [
  { head: "Leg", cell: (cell) => html("a", { href: cellAddress(cell) }, cell.leg) },
  { head: "Runs", cell: (cell) => html("span.badges", countBadges([cell])) },
  ...STATS_COLUMNS,
];

const RUN_COLUMNS = [
  { head: "Seed", cell: (run) => html("a", { href: runAddress(run) }, run.seed) },
  { head: "Leg", cell: (run) => [run.cell.leg, !!run.mode && run.mode !== "sim" && `, ${run.mode}`] },
  {
    head: "Verdict",
    style: "wide",
    cell: (run) => [
      badge(run.verdict, run.promise ? `failed: ${run.promise}` : run.verdict.word),
      run.headline && html("p.headline", run.headline),
    ],
  },
  ...STATS_COLUMNS,
];

/** `only` is one of its cells, if the seeds of the others are not wanted. */
function scenarioView(scenario, only) {
  const cells = only ? [only] : scenario.cells;
  const runs = cells.flatMap((cell) => cell.runs).sort(compareRuns);
  const unlisted = totalOf(cells) - runs.length;
  const files = [...new Set(runs.map((run) => run.file))].filter(Boolean).slice(0, 8);
  return {
    name: scenario.name,
    content: [
      title(scenario.name),
      html("p.facts", countBadges(scenario.cells), files.map((file) => html("code", file))),
      about(scenario),
      section("Legs", table("Totals by leg", LEG_COLUMNS, scenario.cells)),
      html("section",
        html("div.heading",
          html("h2", only ? `Seeds in ${only.leg}` : "Seeds"),
          only && scenario.cells.length > 1 && html("a", { href: scenarioAddress(scenario) }, "All legs")),
        table("Runs", RUN_COLUMNS, runs),
        unlisted > 0 && note(`results.json has ${countOf(unlisted, "more run")}.`)),
    ],
  };
}
