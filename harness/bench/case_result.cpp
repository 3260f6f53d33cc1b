#include "harness/bench/case_result.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "harness/bench/baseline.h"
#include "reports/results/json.h"

namespace moonquake::bench {
namespace {

using Json = nlohmann::ordered_json;

double ratioOf(const Outcome& outcome) {
  return outcome.measured->figures.bytes_per_second / outcome.baseline->bytes_per_second;
}

Json jsonOf(const Outcome& outcome) {
  Json json = {{"case", outcome.name()}};
  if (!outcome.skipped.empty()) json["skipped"] = outcome.skipped;
  if (!outcome.failed.empty()) json["failed"] = outcome.failed;
  if (!outcome.measured) return json;
  const Figures& figures = outcome.measured->figures;
  json["via"] = toString(outcome.measured->via);
  json["bytes_per_second"] = figures.bytes_per_second;
  json["ops_per_second"] = figures.ops_per_second;
  json["p50_us"] = figures.p50_us;
  json["p99_us"] = figures.p99_us;
  json["p999_us"] = figures.p999_us;
  json["cpu_ns_per_byte"] = figures.cpu_ns_per_byte;
  json["target_cpu_ns_per_byte"] = figures.target_cpu_ns_per_byte;
  json["seconds"] = figures.seconds;
  json["requests"] = figures.requests;
  if (!outcome.baseline) return json;
  json["baseline"] = baselineName(outcome.what);
  json["ratio"] = ratioOf(outcome);
  json["reproduce"] = "moonquake bench " + outcome.what.options() + " --out out/bench";
  return json;
}

std::string lineOf(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace

std::string tableHead() {
  return fmt::format("{:<28} {:>8} {:>11} {:>10} {:>10} {:>10} {:>9} {:>9}\n", "case", "GB/s",
                     "requests/s", "p50 us", "p99 us", "p99.9 us", "CPU ns/B", "target's");
}

std::string tableRow(const Outcome& outcome) {
  const std::string name = fmt::format("{:<28} ", outcome.name());
  if (!outcome.skipped.empty()) return name + "SKIPPED: " + outcome.skipped + "\n";
  if (!outcome.failed.empty()) return name + "FAILED: " + outcome.failed + "\n";
  const Figures& f = outcome.measured->figures;
  std::string row =
      name + fmt::format("{:8.3f} {:11.0f} {:10.1f} {:10.1f} {:10.1f} {:9.3f} {:9.3f}",
                         f.bytes_per_second / 1e9, f.ops_per_second, f.p50_us, f.p99_us, f.p999_us,
                         f.cpu_ns_per_byte, f.target_cpu_ns_per_byte);
  if (outcome.what.path == Path::kCuda)
    row += fmt::format("  by {}", toString(outcome.measured->via));
  if (outcome.baseline)
    row += fmt::format("  {:.3g}x {}", ratioOf(outcome), baselineName(outcome.what));
  return row + "\n";
}

std::string toJson(const Outcome& outcome) { return lineOf(jsonOf(outcome)); }

std::string toJson(std::span<const Outcome> outcomes, const reports::Build& build) {
  Json json = {{"version", reports::kResultsVersion},
               {"build", {{"commit", build.commit}, {"sanitizer", build.sanitizer}}},
               {"benchmarks", Json::array()},
               {"unmeasured", Json::array()}};
  for (const Outcome& outcome : outcomes) {
    json[outcome.measured ? "benchmarks" : "unmeasured"].push_back(jsonOf(outcome));
  }
  return lineOf(json);
}

}  // namespace moonquake::bench
