// Shows the view that the address names: #scenario=NAME, with &leg=LEG, with &seed=N; or
// #benchmarks; or #benchmark=CASE&baseline=NAME&leg=LEG.

const report = unpack(JSON.parse(document.getElementById("data").textContent));

function missingView() {
  return {
    name: "Not in this report",
    content: [title("Not in this report"), note("This link names a scenario, benchmark, leg or seed that is not listed here.")],
  };
}

function routeBenchmarks(fields) {
  const trail = [["Benchmarks", "#benchmarks"]];
  if (!fields.has("benchmark")) return [benchmarksView(report), trail];
  const benchmark = report.benchmarks.find(({ name, baseline, leg }) => name === fields.get("benchmark") &&
    baseline === (fields.get("baseline") ?? baseline) && leg === (fields.get("leg") ?? leg));
  if (!benchmark) return [missingView(), trail];
  return [benchmarkView(benchmark), [...trail, [benchmark.name, benchmarkAddress(benchmark)]]];
}

/** The view, and the trail of [text, address] that leads to it. */
function route(fields) {
  const hasNoOther = report.benchmarks.length > 0 && report.cells.length + report.missing.length === 0;
  if (hasNoOther || fields.has("benchmarks") || fields.has("benchmark")) return routeBenchmarks(fields);
  if (!fields.has("scenario")) return [overview(report), []];
  const scenario = report.scenarios.find(({ name }) => name === fields.get("scenario"));
  if (!scenario) return [missingView(), []];
  const trail = [[scenario.name, scenarioAddress(scenario)]];
  const cells = scenario.cells.filter(({ leg }) => leg === (fields.get("leg") ?? leg));
  if (cells.length === 0) return [missingView(), trail];
  if (!fields.has("seed")) return [scenarioView(scenario, fields.has("leg") && cells[0]), trail];
  const run = cells.flatMap((cell) => runsOfSeed(cell, fields.get("seed")))[(fields.get("nth") ?? 1) - 1];
  if (!run) return [missingView(), trail];
  return [runView(run), [...trail, [`seed ${run.seed}`, runAddress(run)]]];
}

function show() {
  const [view, trail] = route(new URLSearchParams(location.hash.slice(1)));
  const links = [["Moonquake report", "#"], ...trail].map(([text, href]) => html("a", { href }, text));
  fill(document.querySelector("nav"), joined(links, " / "));
  fill(document.querySelector("main"), view.content);
  document.title = visible(`${view.name} · Moonquake`);
}

// A view opens at its top, and going back returns to where the reader was.
addEventListener("hashchange", () => {
  show();
  document.querySelector("h1").focus({ preventScroll: true });
  scrollTo(0, history.state?.scrolled ?? 0);
});
addEventListener("click", (event) => {
  if (event.target.closest("a")) history.replaceState({ scrolled: scrollY }, "");
});
show();
