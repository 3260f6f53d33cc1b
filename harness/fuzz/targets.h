// What the fuzzer calls. docs/fuzzing.md describes each target.
#pragma once

#include <span>
#include <string_view>

namespace moonquake::fuzz {

struct Target {
  std::string_view name;
  /// Takes any bytes. It aborts, or lets an exception out, if the code under test does wrong.
  void (*run)(std::string_view input);
};

std::span<const Target> targets();

/// Aborts with `what` unless it holds.
void demand(bool holds, std::string_view what);

void fuzzControl(std::string_view input);
void fuzzTcp(std::string_view input);
void fuzzPackets(std::string_view input);
void fuzzScenario(std::string_view input);
void fuzzLog(std::string_view input);

}  // namespace moonquake::fuzz
