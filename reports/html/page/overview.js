// The first view: the verdict, what went wrong, and the matrix.

function summaryOf(cells) {
  const total = totalOf(cells);
  const worst = worstOf(cells);
  const count = verdictCount(cells, worst);
  if (total === 0) return "No runs";
  if (worst === SKIPPED) return "Every run was skipped";
  if (worst === PASS) return `${countOf(count, "run")} passed`;
  const ending = worst === FAIL ? "failed" : `${count === 1 ? "was" : "were"} inconclusive`;
  return `${formatCount(count)} of ${countOf(total, "run")} ${ending}`;
}

/** One for each promise that the scenario broke, and one for its inconclusive runs. */
function problemsOf(scenario) {
  const problem = (verdict, promise, countIn) => {
    const cells = scenario.cells.filter((cell) => countIn(cell) > 0);
    const runs = cells.flatMap((cell) => cell.runs)
      .filter((run) => run.verdict === verdict && run.promise === promise);
    const example = runs.find((run) => run.detail) ?? runs[0];
    return { scenario, verdict, promise, cells, example, count: sumOf(cells, countIn) };
  };
  const promises = new Set(scenario.cells.flatMap((cell) => [...cell.promises.keys()]));
  return [
    ...[...promises].map((promise) => problem(FAIL, promise, (cell) => cell.promises.get(promise))),
    problem(INCONCLUSIVE, "", (cell) => verdictCount([cell], INCONCLUSIVE)),
  ].filter(({ count }) => count > 0);
}

/** "3 of 100 runs", and in which legs, if the report has several. */
function extentOf({ scenario, cells, count }, legs) {
  const total = totalOf(cells);
  const runs = count < total ? `${formatCount(count)} of ${countOf(total, "run")}`
    : count > 1 ? `all ${countOf(count, "run")}` : "1 run";
  if (legs.length === 1) return [runs];
  if (cells.length === legs.length) return [runs, "in every leg"];
  const only = cells.length < scenario.cells.length ? "only " : "";
  return [runs, `${only}in ${cells.map((cell) => cell.leg).join(", ")}`];
}

function problemItem(problem, legs) {
  const { scenario, verdict, promise, example } = problem;
  const href = example ? runAddress(example) : scenarioAddress(scenario);
  return html("li",
    badge(verdict, promise || verdict.word),
    html("div",
      html("a.name", { href }, scenario.name, example && html("span.quiet", ` seed ${example.seed}`)),
      example?.headline && html("p.headline", example.headline)),
    html("div.extent", extentOf(problem, legs).map((line) => html("p", line))));
}

function problemSection(report) {
  const problems = report.scenarios.flatMap(problemsOf)
    .sort((a, b) => urgencyOf(a.verdict) - urgencyOf(b.verdict));
  if (problems.length === 0) return null;
  const list = html("ul.panel.problems");
  return section("What went wrong", list, paged(list, problems, 12, (each) => problemItem(each, report.legs)));
}

function legCards({ legs, cells }) {
  return legs.length > 1 && html("ul.legs", legs.map((leg) => {
    const own = cells.filter((cell) => cell.leg === leg);
    return html(`li.panel.${worstOf(own).name}`, html("b", leg), html("span.badges", countBadges(own)));
  }));
}

function matrixCell(scenario, leg) {
  const cell = scenario.cells.find((each) => each.leg === leg);
  if (!cell) return html("span.quiet", "not run");
  return html("a.badges", { href: cellAddress(cell) }, countBadges([cell]));
}

/** One leg leaves room to say what each scenario is for, and what happened in it. */
function matrixColumns({ legs }) {
  const roomy = legs.length === 1;
  const name = (scenario) => [
    html("a", { href: scenarioAddress(scenario) }, scenario.name),
    roomy && scenario.description && html("p.purpose", scenario.description),
  ];
  const figures = STATS_COLUMNS.filter(({ head }) => roomy && head !== "Moved");
  return [
    { head: "Scenario", style: "name", cell: name },
    ...legs.map((leg) => ({ head: roomy ? "Verdict" : leg, style: "leg", cell: (s) => matrixCell(s, leg) })),
    ...figures.map(({ head, cell }) => numberColumn(head, (scenario) => cell(scenario.cells[0]))),
  ];
}

function matrixSection(report) {
  const columns = matrixColumns(report);
  const matrix = html("div.matrix");
  function show(word) {
    const found = report.scenarios.filter(({ name }) => name.toLowerCase().includes(word));
    fill(matrix, found.length > 0
      ? table("Scenarios by leg", columns, found, 300) : note("No scenario has that in its name."));
  }
  show("");
  const filter = html("input", {
    type: "search",
    placeholder: "Filter by name",
    "aria-label": "Filter scenarios by name",
    input: () => show(filter.value.trim().toLowerCase()),
  });
  return html("section", html("div.heading", html("h2", "Scenarios"), filter), matrix);
}

function overview(report) {
  const worst = worstOf(report.cells);
  const stats = sumStats(report.cells);
  const commits = report.commits.map((commit) => html("code", formatCommit(commit)));
  const incomplete = report.missing.length > 0;
  const summary = summaryOf(report.cells) + (incomplete ? "; some are missing" : "");
  return {
    name: summary,
    content: [
      title(badge(incomplete && worst !== FAIL ? INCONCLUSIVE : worst, summary)),
      html("p.facts",
        html("span", countOf(report.scenarios.length, "scenario")),
        report.legs.length === 1 && html("span", `leg ${report.legs[0]}`),
        report.shard && html("span", `shard ${report.shard}`),
        commits.length > 0 && html("span", commits.length > 1 ? "commits " : "commit ", joined(commits, ", ")),
        verdictCount(report.cells, worst) < totalOf(report.cells) && countBadges(report.cells).slice(1)),
      incomplete && html("p.panel.warning", `Runs are missing: ${report.missing.join("; ")}.`),
      legCards(report),
      problemSection(report),
      benchmarksSection(report),
      stats.submitted > 0 && section("Totals", figureStrip(statsFigures({ stats })),
        stats.failed > 0 && note("Tasks may fail under faults. A run fails only if it breaks a promise or an expectation.")),
      report.scenarios.length > 0 && matrixSection(report),
    ],
  };
}
