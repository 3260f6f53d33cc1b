// Unpacks what html.cpp packed, and gives each scenario and run its address.

/** The most urgent first. `index` is the value of the C++ enumerator. */
const VERDICTS = [
  { name: "fail", index: 1, sign: "✕", word: "failed" },
  { name: "inconclusive", index: 2, sign: "?", word: "inconclusive" },
  { name: "pass", index: 0, sign: "✓", word: "passed" },
  { name: "skipped", index: 3, sign: "–", word: "skipped" },
];
const [FAIL, INCONCLUSIVE, PASS, SKIPPED] = VERDICTS;

const verdictCount = (cells, verdict) => sumOf(cells, (cell) => cell.verdicts[verdict.index]);
const totalOf = (cells) => sumOf(VERDICTS, (verdict) => verdictCount(cells, verdict));
const worstOf = (cells) => VERDICTS.find((verdict) => verdictCount(cells, verdict) > 0) ?? SKIPPED;
const urgencyOf = (verdict) => VERDICTS.indexOf(verdict);

/** Seeds are strings of digits. */
const compareSeeds = (a, b) => a.length - b.length || (a > b) - (a < b);
const compareRuns = (a, b) =>
  urgencyOf(a.verdict) - urgencyOf(b.verdict) || compareSeeds(a.seed, b.seed);

function unpackStats([submitted, completed, failed, bytes, failovers, stall]) {
  return { submitted, completed, failed, bytes, failovers, stall: stall / 1e6 };
}

function sumStats(cells) {
  const sum = (key) => [key, sumOf(cells, ({ stats }) => stats[key])];
  const stall = cells.reduce((most, { stats }) => Math.max(most, stats.stall), 0);
  return { ...Object.fromEntries(["submitted", "completed", "failed", "bytes", "failovers"].map(sum)), stall };
}

function unpackRun(row, cells, setups) {
  const [cell, setup, seed, verdict, promise, hash, stats, simulated, wall] = row;
  const [file, mode, commit, replay] = setups[setup];
  return {
    cell: cells[cell],
    verdict: VERDICTS.find(({ index }) => index === verdict),
    stats: unpackStats(stats),
    replay: replay.join(seed),
    simulated: simulated / 1e6,
    wall: wall / 1e6,
    ...{ seed, promise, hash, file, mode, commit },
  };
}

function unpack(data) {
  const scenarios = new Map();
  const cells = (data.cells ?? []).map(([name, leg, verdicts, promises, stats]) => {
    if (!scenarios.has(name)) scenarios.set(name, { name, cells: [] });
    const scenario = scenarios.get(name);
    const cell = { scenario, leg, verdicts, stats: unpackStats(stats), runs: [] };
    cell.promises = new Map(Object.entries(promises));
    scenario.cells.push(cell);
    return cell;
  });
  for (const [name, description, source] of data.scenarios ?? []) {
    Object.assign(scenarios.get(name) ?? {}, { description, source });
  }

  const runs = (data.runs ?? []).map((row) => unpackRun(row, cells, data.setups));
  for (const run of runs) run.cell.runs.push(run);
  for (const [row, detail] of data.details ?? []) runs[row].detail = detail;
  for (const [row, headline] of data.headlines ?? []) runs[row].headline = headline;

  const byUrgency = (a, b) => urgencyOf(worstOf(a.cells)) - urgencyOf(worstOf(b.cells));
  return {
    scenarios: [...scenarios.values()].sort(byUrgency),
    legs: [...new Set(cells.map((cell) => cell.leg))].sort(),
    commits: data.commits.filter(Boolean),
    missing: data.missing,
    shard: data.shard,
    benchmarks: unpackBenchmarks(data),
    cells,
  };
}

const addressOf = (fields) => `#${new URLSearchParams(fields)}`;
const scenarioAddress = (scenario) => addressOf({ scenario: scenario.name });

/** A cell's runs with that seed: several if their commits, settings or outcomes differ. */
const runsOfSeed = (cell, seed) => cell.runs.filter((run) => run.seed === seed);

function runAddress(run) {
  const fields = { scenario: run.cell.scenario.name, leg: run.cell.leg, seed: run.seed };
  const nth = runsOfSeed(run.cell, run.seed).indexOf(run) + 1;
  return addressOf(nth > 1 ? { ...fields, nth } : fields);
}

function cellAddress(cell) {
  if (totalOf([cell]) === 1 && cell.runs.length === 1) return runAddress(cell.runs[0]);
  return addressOf({ scenario: cell.scenario.name, leg: cell.leg });
}
