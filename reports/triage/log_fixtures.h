// Lists the logs in fixtures/ for the tests, with the failures that each one contains.
#pragma once

#include <fstream>
#include <set>
#include <sstream>
#include <string>
#include <vector>

#include "reports/triage/triage.h"

namespace moonquake::reports {

struct LogFixture {
  std::string path;
  /// Each failure is written as "KIND BUG", in sorted order. Failures share a signature if and only
  /// if they share a BUG.
  std::vector<std::string> expected_failures;
};

inline const std::vector<LogFixture>& fixtures() {
  static const std::string kAdds = "test-failure adds";
  static const std::string kHangs = "hang hangs";
  static const std::string kPeek = "heap-use-after-free peek";
  static const std::vector<LogFixture> kFixtures = {
      {"real/absl-null.log", {"crash lock-with-no-caller"}},
      {"real/asan-leak-clang.log", {"leak wrap"}},
      {"real/asan-leak-gcc.log", {"leak wrap"}},
      {"real/asan-leak-indirect-clang.log", {"leak list"}},
      {"real/asan-leak-indirect-gcc.log", {"leak list"}},
      {"real/asan-null-clang.log", {"crash check-out"}},
      {"real/asan-null-gcc.log", {"crash check-out"}},
      {"real/asan-overflow-clang.log", {"heap-buffer-overflow fill"}},
      {"real/asan-overflow-gcc.log", {"heap-buffer-overflow fill"}},
      {"real/asan-use-after-free-clang.log", {"heap-use-after-free add"}},
      {"real/asan-use-after-free-gcc.log", {"heap-use-after-free add"}},
      {"real/assert.log", {"assertion pay"}},
      {"real/clean-gtest.log", {}},
      {"real/clean-valgrind.log", {}},
      {"real/compile-clang.log", {"compile-error price"}},
      {"real/compile-gcc.log", {"compile-error price"}},
      {"real/configure.log", {"configure-error scales"}},
      {"real/ctest-on-failure.log", {"crash dies", kHangs, kPeek, kAdds}},
      {"real/ctest-quiet.log", {"crash dies", kHangs, kAdds, "test-failure reads"}},
      {"real/ctest-verbose.log", {"crash dies", kHangs, kPeek, kAdds}},
      // The JUnit file of this CTest version does not say how a test ended.
      {"real/ctest.xml", {kHangs, "hang never-ends", kPeek, kAdds}},
      {"real/disk-full.log", {"disk-full disk"}},
      {"real/gdb-assert.log", {"assertion pay"}},
      {"real/gdb-handler.log", {"crash check-out"}},
      {"real/glog-check.log", {"assertion total"}},
      {"real/glog-null.log", {"crash check-out"}},
      {"real/gtest-hang.log", {kHangs}},
      {"real/gtest.log", {kAdds, "test-failure odd"}},
      {"real/gtest.xml", {kAdds, "test-failure odd"}},
      {"real/killed.log", {"killed kill"}},
      {"real/link-clang.log", {"link-error symbol"}},
      {"real/link-gcc.log", {"link-error symbol"}},
      {"real/pytest.log", {"test-failure knows"}},
      {"real/pytest.xml", {"test-failure knows"}},
      {"real/throw.log", {"exception tea"}},
      {"real/tsan-lock-order-clang.log", {"lock-order-inversion drawer"}},
      {"real/tsan-lock-order-gcc.log", {"lock-order-inversion drawer"}},
      {"real/tsan-race-clang.log", {"data-race refund"}},
      {"real/tsan-race-gcc.log", {"data-race refund"}},
      {"real/tsan-race-reversed-clang.log", {"data-race refund"}},
      {"real/tsan-race-reversed-gcc.log", {"data-race refund"}},
      {"real/ubsan-integer-clang.log", {"undefined-behavior sum"}},
      {"real/ubsan-integer-gcc.log", {"undefined-behavior sum"}},
      {"real/ubsan-misaligned-clang.log", {"undefined-behavior weigh"}},
      {"real/ubsan-misaligned-gcc.log", {"undefined-behavior weigh"}},
      {"real/valgrind-leak.log", {"leak wrap"}},
      {"real/valgrind-null.log", {"invalid-access null"}},
      {"real/valgrind-use-after-free.log", {"heap-use-after-free add"}},
      {"written/absl-twice.log", {"crash roster"}},
      {"written/campaign.log", {"integrity flip"}},
      {"written/clean-retried.log", {}},
      {"written/compiler-killed.log", {"killed kill"}},
      {"written/download-apt.log", {"download download"}},
      {"written/download-cmake.log", {"download download"}},
      {"written/exit-137.log", {"killed kill"}},
      {"written/own-stack.log", {"crash wire"}},
      {"written/folly-mangled.log", {"crash roster"}},
      {"written/gdb-wrapped.log", {"crash roster"}},
      {"written/log-stops.log", {"log-stops stop"}},
      {"written/runner-lost.log", {"runner-lost runner"}},
      {"written/ucx-backtrace.log", {"crash roster"}},
      {"written/unrecognised.log", {"unrecognised key"}},
  };
  return kFixtures;
}

inline std::string readFixture(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(FIXTURES "/" + path, std::ios::binary).rdbuf();
  return text.str();
}

inline TriageFindings runTriage(std::string_view content, bool job_failed = false) {
  Triage triage;
  triage.read("job.log", content);
  return triage.finish(job_failed);
}

inline std::set<std::string> signaturesOf(std::string_view content) {
  std::set<std::string> signatures;
  for (const Failure& failure : runTriage(content).failures) signatures.insert(failure.signature);
  return signatures;
}

}  // namespace moonquake::reports
