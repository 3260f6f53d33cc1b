// A history in a scratch folder, and sample failures to record in it.
#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "reports/history/assessment.h"
#include "reports/history/history.h"

namespace moonquake::reports {

inline Failure leak() {
  return {.signature = "v1-00000000000000aa",
          .kind = "leak",
          .title = "1-byte leak in Endpoint::construct",
          .tests = {"Endpoint.HasNoQps"},
          .frames = {"Endpoint::construct", "connect"},
          .location = "endpoint.cpp:41",
          .files = {"asan.log"},
          .excerpt = "Direct leak of 1 byte(s)\n",
          .reproduce = "ci/test asan -R Endpoint.HasNoQps"};
}

inline Failure compileError() {
  return {.signature = "v1-00000000000000bb",
          .kind = "compile-error",
          .origin = FailureOrigin::kBuild,
          .title = "lane.cpp: no member named 'fence'",
          .reproduce = "ci/nightly tsan"};
}

inline Failure failedDownload() {
  return {.signature = "v1-00000000000000cc",
          .kind = "download",
          .origin = FailureOrigin::kInfrastructure,
          .title = "a download timed out",
          .reproduce = "ci/nightly release"};
}

/// Returns the findings of a leg that ran its tests.
inline TriageFindings tested(std::vector<Failure> failures = {}) {
  return {std::move(failures), {"test.log"}, {"Endpoint.HasNoQps", "Lane.Fences"}};
}

/// Returns the findings of a leg whose log names no test.
inline TriageFindings untested(std::vector<Failure> failures = {}) {
  return {std::move(failures), {"build.log"}};
}

inline std::string errorOf(auto action) {
  try {
    action();
  } catch (const HistoryError& error) {
    return error.what();
  }
  return "no error";
}

inline std::string bytesOf(const std::string& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

class HistoryFixture : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_NE(mkdtemp(folder_.data()), nullptr);
    path_ = folder_ + "/history.db";
  }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  /// Run N is at commit "cN", on day N.
  static LegKey legKey(int run, const std::string& leg) {
    return {std::to_string(run), "c" + std::to_string(run), leg, run * 86'400};
  }
  void record(const LegKey& run, const TriageFindings& findings) const {
    History(path_, History::OpenMode::kWrite).record(run, findings);
  }
  History reader() const { return {path_, History::OpenMode::kRead}; }

  /// Night 1 is clean. Night 2 has a leak. Night 3 has the leak again, a broken build and a failed
  /// download.
  void recordThreeNights() const {
    for (const char* leg : {"asan", "release", "tsan"}) record(legKey(1, leg), tested());
    record(legKey(2, "asan"), tested({leak()}));
    for (const char* leg : {"release", "tsan"}) record(legKey(2, leg), tested());
    record(legKey(3, "asan"), tested({leak()}));
    record(legKey(3, "release"), untested({failedDownload()}));
    record(legKey(3, "tsan"), untested({compileError()}));
  }

  /// The folder is in memory, since every recording syncs to disk several times.
  std::string folder_ = "/dev/shm/moonquake-history-XXXXXX";
  std::string path_;
};

}  // namespace moonquake::reports
