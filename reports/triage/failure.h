// What triage finds in a job's results and logs. docs/triage.md describes it.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "reports/results/benchmarks.h"
#include "reports/results/results.h"

namespace moonquake::reports {

/// Begins every signature. Raise it with any change that gives an old failure a new signature.
inline constexpr int kSignatureVersion = 1;

/// What one sighting already tells of a failure's class. The rest takes a history.
enum class Nature : std::uint8_t { kProgram, kBuild, kInfrastructure };

/// One cause, however often it was seen. Its text comes from logs: it is valid UTF-8 of bounded
/// length, with no control character but newline and tab, and may be anything else.
struct Failure {
  std::string signature;  ///< "v1-" and 16 hexadecimal digits.
  std::string kind;       ///< Such as "leak", "data-race", "compile-error", "finality".
  Nature nature = Nature::kProgram;
  std::string title;                ///< One line, such as "1-byte leak in Endpoint::construct".
  std::vector<std::string> tests;   ///< The first few tests or scenarios that showed it, if known.
  std::vector<std::string> frames;  ///< The program's own functions, innermost first.
  std::string location;             ///< "endpoint.cpp:41", if known.
  std::vector<std::string> files;   ///< The first few inputs that showed it.
  std::string excerpt;              ///< Lines of the first sighting, less their prefixes.
  std::string reproduce;            ///< A shell command, if one is known.
  std::uint64_t count = 1;          ///< Sightings, in all inputs.

  bool operator==(const Failure&) const = default;
};

/// One reading of a leg's inputs.
struct Findings {
  std::vector<Failure> failures;  ///< One for each signature, in the order first seen.
  std::vector<std::string> inputs;
  /// The tests and scenarios that ran to a verdict, good or bad; skipped ones are not among them.
  /// A failure that is absent says nothing unless its test is here.
  std::set<std::string> tests_run;
  /// Every results.json among the inputs. Its runs have lost their `events`, `output` and
  /// `timeline`.
  std::vector<Results> campaigns;
  std::vector<BenchmarkRatio> benchmarks;
};

}  // namespace moonquake::reports
