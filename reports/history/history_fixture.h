// A history in a scratch folder, and failures to put in it.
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
          .nature = Nature::kBuild,
          .title = "lane.cpp: no member named 'fence'",
          .reproduce = "ci/nightly tsan"};
}

inline Failure failedDownload() {
  return {.signature = "v1-00000000000000cc",
          .kind = "download",
          .nature = Nature::kInfrastructure,
          .title = "a download timed out",
          .reproduce = "ci/nightly release"};
}

/// A leg that ran its tests.
inline Findings tested(std::vector<Failure> failures = {}) {
  return {std::move(failures), {"test.log"}, {"Endpoint.HasNoQps", "Lane.Fences"}};
}

/// A leg whose log names no test.
inline Findings untested(std::vector<Failure> failures = {}) {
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

class HistoryBench : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_NE(mkdtemp(folder_.data()), nullptr);
    path_ = folder_ + "/history.db";
  }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  /// Run N is at commit "cN", on day N.
  static RunKey key(int run, const std::string& leg) {
    return {std::to_string(run), "c" + std::to_string(run), leg, run * 86'400};
  }
  void record(const RunKey& run, const Findings& findings) const {
    History(path_, History::Access::kWrite).record(run, findings);
  }
  History reader() const { return {path_, History::Access::kRead}; }

  /// Clean; a leak; the leak again, a broken build and a failed download.
  void recordThreeNights() const {
    for (const char* leg : {"asan", "release", "tsan"}) record(key(1, leg), tested());
    record(key(2, "asan"), tested({leak()}));
    for (const char* leg : {"release", "tsan"}) record(key(2, leg), tested());
    record(key(3, "asan"), tested({leak()}));
    record(key(3, "release"), untested({failedDownload()}));
    record(key(3, "tsan"), untested({compileError()}));
  }

  /// In memory, as every recording waits for its disk several times.
  std::string folder_ = "/dev/shm/moonquake-history-XXXXXX";
  std::string path_;
};

}  // namespace moonquake::reports
