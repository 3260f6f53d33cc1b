// Runs a program under many seeds, for the tests of what lockstep itself promises.
#pragma once

#include <cstdint>
#include <optional>

#include "harness/lockstep/tests/both_kernels.h"

namespace moonquake::lockstep {

struct SeededRun {
  Outcome outcome;
  /// The wait status of the program, which is 0 if it returned true.
  int status = 0;
};

/// Runs the program in a child of a new session, since the strategy spares the first process.
template <typename Program>
SeededRun runWithOptions(const Options& options, Program program) {
  const Session session(options);
  const int status = waitStatusOf(startChild([&] { _exit(program() ? 0 : 1); }));
  return {session.outcome(), status};
}

template <typename Program>
SeededRun runWithSeed(std::uint64_t seed, Program program) {
  return runWithOptions(optionsWithSeed(seed), program);
}

template <typename Program>
std::optional<std::uint64_t> firstFailingSeed(std::uint64_t seeds, Program program) {
  for (std::uint64_t seed = 1; seed <= seeds; ++seed) {
    if (runWithSeed(seed, program).status != 0) return seed;
  }
  return std::nullopt;
}

template <typename Program>
void expectFoundAndRepeated(std::uint64_t seeds, Program program) {
  const std::optional<std::uint64_t> seed = firstFailingSeed(seeds, program);
  ASSERT_TRUE(seed) << "none of " << seeds << " seeds failed";
  const SeededRun first = runWithSeed(*seed, program);
  EXPECT_NE(first.status, 0);
  for (int replay = 0; replay < 3; ++replay) {
    const SeededRun again = runWithSeed(*seed, program);
    EXPECT_EQ(again.status, first.status);
    EXPECT_EQ(again.outcome.hash, first.outcome.hash);
  }
}

}  // namespace moonquake::lockstep
