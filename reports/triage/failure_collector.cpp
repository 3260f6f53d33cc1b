#include "reports/triage/failure_collector.h"

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>

#include "reports/triage/log_text.h"

namespace moonquake::reports {
namespace {

constexpr std::size_t kMaxCaveats = 100;
constexpr std::size_t kMaxSignatures = 1000;
constexpr std::size_t kMaxSightingKeys = 20'000;
constexpr std::size_t kMaxTotalNameBytes = 24 << 20;
constexpr std::size_t kOverheadPerName = 100;
constexpr std::size_t kMaxTitleBytes = 240;
constexpr std::size_t kMaxCommandBytes = 4000;

std::string signatureOf(std::string_view kind, std::string_view key) {
  const std::string text = fmt::format("{}\n{}", kind, key);
  return fmt::format("v{}-{:016x}", kSignatureVersion, XXH64(text.data(), text.size(), 0));
}

std::string oneLine(std::string_view bytes, std::size_t size) {
  const std::string text = cleanText(bytes);
  std::string_view rest = text;
  return std::string(truncateUtf8(trimmed(takeLine(rest)), size));
}

void addUniqueBounded(std::vector<std::string>& list, const std::string& name) {
  if (name.empty() || list.size() == kMaxListEntries || std::ranges::count(list, name) > 0) return;
  list.push_back(name);
}

/// The replay command of a run in the simulator or in lockstep shows its failure every time.
bool isDeterministicReplay(std::string_view command) {
  return command.find(" --seed ") != std::string_view::npos &&
         command.find(" --mode live") == std::string_view::npos;
}

Failure overflowFailure(std::uint64_t sightings) {
  return {.signature = signatureOf("too-many", ""),
          .kind = "too-many",
          .title = fmt::format("{} more sightings are not listed; triage fewer inputs at a time",
                               sightings),
          .count = sightings};
}

}  // namespace

/// Separates root causes from their symptoms.
class FailureCollector::RootCauseFilter {
 public:
  explicit RootCauseFilter(const FailureCollector& collector)
      : collector_(collector), best_in_input_(collector.inputs_.size()) {
    for (const auto& [seen, count] : collector.counts_) {
      if (collector.isInPassingTest(seen)) continue;
      raise(best_in_input_[seen.input_index], seen.rank);
      if (isAbortOfHungTest(seen)) continue;
      raise(best_of_test_[seen.test], seen.rank);
      raise(best_in_runner_test_[seen.runner_test], seen.rank);
      if (seen.rank == SightingRank::kTestUnfinished)
        with_unfinished_case_.insert(seen.runner_test);
    }
  }

  bool isRootCause(const SightingKey& seen) {
    if (collector_.isInPassingTest(seen) || isAbortOfHungTest(seen)) return false;
    if (seen.rank == SightingRank::kJobDied) return true;
    if (seen.test.empty()) return seen.rank == best_in_input_[seen.input_index];
    if (seen.rank == SightingRank::kTestUnfinished) {
      if (collector_.hung_.contains(seen.runner_test)) return true;
      if (!seen.runner_test.empty() && best_of_test_[seen.runner_test] > seen.rank) return false;
    } else if (kindOf(seen) == "hang" && with_unfinished_case_.contains(seen.test)) {
      return false;  // The unfinished case says more than its runner's timeout does.
    }
    return seen.rank >= std::max(best_of_test_[seen.test], best_in_runner_test_[seen.test]);
  }

 private:
  static void raise(SightingRank& best, SightingRank rank) { best = std::max(best, rank); }
  const std::string& kindOf(const SightingKey& seen) const {
    return collector_.best_[seen.failure_index].failure.kind;
  }
  /// A watchdog aborts a hung test to get its stack.
  bool isAbortOfHungTest(const SightingKey& seen) const {
    return kindOf(seen) == "abort" && collector_.hung_.contains(seen.runner_test);
  }

  const FailureCollector& collector_;
  std::vector<SightingRank> best_in_input_;
  std::map<std::string, SightingRank> best_of_test_;
  std::map<std::string, SightingRank> best_in_runner_test_;
  std::set<std::string> with_unfinished_case_;
};

void FailureCollector::beginInput(std::string_view name) {
  inputs_.push_back(oneLine(name, kMaxCommandBytes));
  transient_.clear();
}

void FailureCollector::add(FailureSighting sighting) {
  sighting.failure.signature = signatureOf(sighting.failure.kind, sighting.key);
  const bool is_new = !index_by_signature_.contains(sighting.failure.signature);
  if (is_new && best_.size() == kMaxSignatures) {
    ++dropped_;
    return;
  }
  const SightingKey key{.failure_index = storeFailure(sighting),
                        .input_index = inputs_.size() - 1,
                        .test = sighting.test,
                        .runner_test = sighting.runner_test,
                        .rank = sighting.rank,
                        .counts_if_passed = sighting.counts_if_passed};
  if (!is_new && counts_.size() >= kMaxSightingKeys && !counts_.contains(key)) {
    ++dropped_;
    return;
  }
  ++counts_[key];
  if (sighting.rank == SightingRank::kTestUnfinished) unfinished_.insert(sighting.test);
  if (sighting.transient && sighting.test.empty()) transient_.insert(key);
}

std::size_t FailureCollector::storeFailure(FailureSighting& sighting) {
  Failure& failure = sighting.failure;
  const auto [entry, is_new] = index_by_signature_.try_emplace(failure.signature, best_.size());
  if (is_new) best_.emplace_back();
  BestSighting& best = best_[entry->second];
  // A command that would be truncated is not kept, since it would be a different command.
  std::string reproduce = best.failure.reproduce;
  const bool better = reproduce.empty() || (isDeterministicReplay(failure.reproduce) &&
                                            !isDeterministicReplay(reproduce));
  if (better && oneLine(failure.reproduce, kMaxCommandBytes) == failure.reproduce) {
    reproduce = failure.reproduce;
  }
  if (is_new || sighting.rank > best.rank) {
    failure.title = oneLine(failure.title, kMaxTitleBytes);
    failure.location = oneLine(failure.location, kMaxTitleBytes);
    failure.excerpt = cleanText(failure.excerpt);
    best = {std::move(failure), sighting.rank};
  }
  best.failure.reproduce = std::move(reproduce);
  return entry->second;
}

void FailureCollector::addTestOutcome(std::string_view test, TestOutcome outcome) {
  if (outcome == TestOutcome::kPassed) clearTransient();
  if (test.empty() || name_bytes_ > kMaxTotalNameBytes) return;
  const auto note = [&](auto& names) {
    if (names.emplace(test).second) name_bytes_ += test.size() + kOverheadPerName;
  };
  note(tests_run_);
  if (outcome != TestOutcome::kPassed) note(failed_);
  if (outcome == TestOutcome::kHung) note(hung_);
}

void FailureCollector::addGap(std::string_view why) {
  if (caveats_.gaps.size() < kMaxCaveats)
    caveats_.gaps.insert(input() + ": " + oneLine(why, kMaxTitleBytes));
}

void FailureCollector::addNotJudged(std::string_view names) {
  while (!names.empty() && caveats_.not_judged.size() < kMaxCaveats) {
    const std::string_view name = names.substr(0, names.find(','));
    caveats_.not_judged.insert(oneLine(trimmed(name), kMaxTitleBytes));
    names.remove_prefix(std::min(names.size(), name.size() + 1));
  }
}

void FailureCollector::clearTransient(std::string_view kind) {
  std::erase_if(transient_, [&](const SightingKey& key) {
    if (!kind.empty() && best_[key.failure_index].failure.kind != kind) return false;
    counts_.erase(key);
    return true;
  });
}

bool FailureCollector::isInPassingTest(const SightingKey& key) const {
  if (key.counts_if_passed) return false;
  // A repeated test may pass once, and then hang or die.
  return passed(key.runner_test) || (passed(key.test) && !unfinished_.contains(key.test));
}

std::vector<Failure> FailureCollector::failures() const {
  std::vector<Failure> failures;
  RootCauseFilter root_causes(*this);
  for (const auto& [key, count] : counts_) {
    if (!root_causes.isRootCause(key)) continue;
    const Failure& best = best_[key.failure_index].failure;
    if (failures.empty() || failures.back().signature != best.signature) {
      failures.emplace_back(best).count = 0;
    }
    Failure& failure = failures.back();
    failure.count += count;
    addUniqueBounded(failure.tests, key.test);
    addUniqueBounded(failure.tests, key.runner_test);
    addUniqueBounded(failure.files, inputs_[key.input_index]);
  }
  if (dropped_ > 0) failures.push_back(overflowFailure(dropped_));
  return failures;
}

TriageFindings FailureCollector::finish() {
  return {.failures = failures(), .inputs = std::move(inputs_), .tests_run = std::move(tests_run_)};
}

}  // namespace moonquake::reports
