#include "harness/bench/case_result.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "harness/bench/baseline.h"
#include "reports/results/json.h"
#include "reports/text/json_dump.h"

namespace moonquake::bench {
namespace {

using Json = nlohmann::ordered_json;

double ratioToBaseline(const CaseResult& result) {
  return result.measurement->stats.bytes_per_second / result.baseline->bytes_per_second;
}

Json jsonOf(const CaseResult& result) {
  Json json = {{"case", result.name()}};
  if (!result.skip_reason.empty()) json["skipped"] = result.skip_reason;
  if (!result.failure_reason.empty()) json["failed"] = result.failure_reason;
  if (!result.measurement) return json;
  const PerfStats& stats = result.measurement->stats;
  json["via"] = toString(result.measurement->via);
  json["bytes_per_second"] = stats.bytes_per_second;
  json["ops_per_second"] = stats.ops_per_second;
  json["p50_us"] = stats.p50_us;
  json["p99_us"] = stats.p99_us;
  json["p999_us"] = stats.p999_us;
  json["cpu_ns_per_byte"] = stats.cpu_ns_per_byte;
  json["target_cpu_ns_per_byte"] = stats.target_cpu_ns_per_byte;
  json["seconds"] = stats.seconds;
  json["requests"] = stats.requests;
  if (!result.baseline) return json;
  json["baseline"] = baselineName(result.bench_case);
  json["ratio"] = ratioToBaseline(result);
  json["reproduce"] =
      "moonquake bench " + result.bench_case.commandLineOptions() + " --out out/bench";
  return json;
}

std::string toJsonLine(const Json& json) { return reports::dumpJson(json) + "\n"; }

}  // namespace

std::string tableHeader() {
  return fmt::format("{:<28} {:>8} {:>11} {:>10} {:>10} {:>10} {:>9} {:>9}\n", "case", "GB/s",
                     "requests/s", "p50 us", "p99 us", "p99.9 us", "CPU ns/B", "target's");
}

std::string tableRow(const CaseResult& result) {
  const std::string name = fmt::format("{:<28} ", result.name());
  if (!result.skip_reason.empty()) return name + "SKIPPED: " + result.skip_reason + "\n";
  if (!result.failure_reason.empty()) return name + "FAILED: " + result.failure_reason + "\n";
  const PerfStats& f = result.measurement->stats;
  std::string row =
      name + fmt::format("{:8.3f} {:11.0f} {:10.1f} {:10.1f} {:10.1f} {:9.3f} {:9.3f}",
                         f.bytes_per_second / 1e9, f.ops_per_second, f.p50_us, f.p99_us, f.p999_us,
                         f.cpu_ns_per_byte, f.target_cpu_ns_per_byte);
  if (result.bench_case.transport == TransportChoice::kCuda)
    row += fmt::format("  by {}", toString(result.measurement->via));
  if (result.baseline)
    row += fmt::format("  {:.3g}x {}", ratioToBaseline(result), baselineName(result.bench_case));
  return row + "\n";
}

std::string toJson(const CaseResult& result) { return toJsonLine(jsonOf(result)); }

std::string toJson(std::span<const CaseResult> results, const reports::BuildIdentity& build) {
  Json json = {{"version", reports::kResultsVersion},
               {"build", {{"commit", build.commit}, {"sanitizer", build.sanitizer}}},
               {"benchmarks", Json::array()},
               {"unmeasured", Json::array()}};
  for (const CaseResult& result : results) {
    json[result.measurement ? "benchmarks" : "unmeasured"].push_back(jsonOf(result));
  }
  return toJsonLine(json);
}

}  // namespace moonquake::bench
