#include "harness/checkers/checker.h"

namespace moonquake::harness {

// Each factory is defined in the file that is named after its promise.
std::unique_ptr<Checker> makeIntegrityChecker(const RunHistory& history);
std::unique_ptr<Checker> makeContainmentChecker(const RunHistory& history);
std::unique_ptr<Checker> makeTerminationChecker(const RunHistory& history);
std::unique_ptr<Checker> makeFinalityChecker(const RunHistory& history);
std::unique_ptr<Checker> makeFreshnessChecker(const RunHistory& history);
std::unique_ptr<Checker> makeNotificationChecker(const RunHistory& history);
std::unique_ptr<Checker> makeRecoveryChecker(const RunHistory& history);
std::unique_ptr<Checker> makeLeakChecker(const RunHistory& history);
std::unique_ptr<Checker> makeCrashChecker(const RunHistory& history);

std::vector<CheckerSpec> checkerSpecs() {
  return {
      {Promise::kIntegrity, makeIntegrityChecker},
      {Promise::kContainment, makeContainmentChecker},
      {Promise::kTermination, makeTerminationChecker},
      {Promise::kFinality, makeFinalityChecker},
      {Promise::kFreshness, makeFreshnessChecker},
      {Promise::kNotification, makeNotificationChecker},
      {Promise::kRecovery, makeRecoveryChecker},
      {Promise::kLeak, makeLeakChecker},
      {Promise::kCrash, makeCrashChecker},
  };
}

}  // namespace moonquake::harness
