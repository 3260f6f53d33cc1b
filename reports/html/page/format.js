// Numbers for people.

const formatCount = (count) => count.toLocaleString("en-US");
const countOf = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
const sumOf = (items, value) => items.reduce((sum, item) => sum + value(item), 0);

function formatScaled(value, base, units, digits = 3) {
  let unit = 0;
  for (; Math.abs(value) >= base && unit < units.length - 1; ++unit) value /= base;
  return `${Number(value.toPrecision(digits))}\u00a0${units[unit]}`;
}

const formatBytes = (bytes) => formatScaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
const formatRate = (rate) => formatScaled(rate, 1000, ["B/s", "kB/s", "MB/s", "GB/s", "TB/s"]);

function formatTime(seconds, digits = 3) {
  if (seconds === 0) return "0";
  return formatScaled(Math.round(seconds * 1e9), 1000, ["ns", "µs", "ms", "s"], digits);
}

const formatCommit = (commit) => commit.replace(/^([0-9a-f]{10})[0-9a-f]{30}/, "$1");

/** The least of 1, 2, 5, 10, 20 and so on that is at least `value`. */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return [1, 2, 5, 10].map((step) => step * power).find((step) => step >= value * 0.999999);
}
