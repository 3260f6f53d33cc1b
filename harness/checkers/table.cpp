#include "harness/checkers/checker.h"

namespace moonquake::harness {

// Each is defined in the file of its promise's name.
std::unique_ptr<Checker> checkIntegrity(const History& history);
std::unique_ptr<Checker> checkContainment(const History& history);
std::unique_ptr<Checker> checkTermination(const History& history);
std::unique_ptr<Checker> checkFinality(const History& history);
std::unique_ptr<Checker> checkFreshness(const History& history);
std::unique_ptr<Checker> checkNotification(const History& history);
std::unique_ptr<Checker> checkRecovery(const History& history);
std::unique_ptr<Checker> checkLeak(const History& history);
std::unique_ptr<Checker> checkCrash(const History& history);

std::vector<CheckerSpec> checkerSpecs() {
  return {
      {Promise::kIntegrity, checkIntegrity},
      {Promise::kContainment, checkContainment},
      {Promise::kTermination, checkTermination},
      {Promise::kFinality, checkFinality},
      {Promise::kFreshness, checkFreshness},
      {Promise::kNotification, checkNotification},
      {Promise::kRecovery, checkRecovery},
      {Promise::kLeak, checkLeak},
      {Promise::kCrash, checkCrash},
  };
}

}  // namespace moonquake::harness
