// Fixtures for the tests of lockstep. The real kernel is the reference for each emulated call, so
// one test body runs on both.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <optional>
#include <string>

#include "harness/lockstep/lockstep.h"

namespace moonquake::lockstep {

inline Options optionsWithSeed(std::uint64_t seed) {
  return {.seed = seed, .preload = MOONQUAKE_LOCKSTEP_PRELOAD};
}

/// Turns what a libc call has just returned into its result or a negated errno.
inline long resultOf(long returned) { return returned == -1 ? -errno : returned; }

/// Forks a child that runs `body`. It exits with 1 if an expectation fails there, or else with 0.
template <typename Body>
pid_t startChild(Body body) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child != 0) return child;
  body();
  std::fflush(nullptr);
  _exit(testing::Test::HasFailure() ? 1 : 0);
}

/// Returns the status that waitpid gives, or -1.
inline int waitStatusOf(pid_t child, int options = 0) {
  int status = 0;
  return waitpid(child, &status, options) == child ? status : -1;
}

/// For tests that start their own sessions.
class NeedsLockstep : public testing::Test {
 protected:
  void SetUp() override {
    if (const std::string why = whyUnavailable(); !why.empty()) GTEST_SKIP() << why;
  }
};

/// The parameter says whether the body runs in a session. It must join its threads and close its
/// descriptors, and fails if it makes a call that the scheduler does not support.
class BothKernels : public testing::TestWithParam<bool> {
 protected:
  void SetUp() override {
    if (!GetParam()) return;
    if (const std::string why = whyUnavailable(); !why.empty()) GTEST_SKIP() << why;
    session_.emplace(optionsWithSeed(1));
  }

  void TearDown() override {
    if (!session_) return;
    const Outcome outcome = session_->outcome();
    session_.reset();
    EXPECT_THAT(outcome.unsupported, testing::IsEmpty());
    EXPECT_FALSE(outcome.deadlocked);
  }

 private:
  std::optional<Session> session_;
};

/// Declares a suite for TEST_P, whose tests are named Suite.Test/Linux and Suite.Test/Lockstep.
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is the name of a class.
#define MOONQUAKE_ON_BOTH_KERNELS(Suite)                      \
  class Suite : public ::moonquake::lockstep::BothKernels {}; \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Bool(),          \
                           [](const auto& kernel) { return kernel.param ? "Lockstep" : "Linux"; })
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace moonquake::lockstep
