#include "harness/actions/action.h"

#include <algorithm>

namespace moonquake::harness {

// Each is defined in the file of its name.
Action statusCorruptAction();
Action submitFailAction();
Action submitDelayAction();
Action installFailAction();
Action qpTeardownAction();
Action zeroQpAction();
Action wcErrorAction();
Action verbsFailAction();
Action bitFlipAction();
Action partitionAction();
Action holdAction();
Action delayAction();
Action killAction();
Action stopAction();
Action freezeAction();
Action reregisterAction();
Action cancelAction();
Action freeBatchAction();

namespace {

const std::vector<Action>& actions() {
  static const std::vector<Action> kActions = {
      statusCorruptAction(), submitFailAction(), submitDelayAction(), installFailAction(),
      qpTeardownAction(),    zeroQpAction(),     wcErrorAction(),     verbsFailAction(),
      bitFlipAction(),       partitionAction(),  holdAction(),        delayAction(),
      killAction(),          stopAction(),       freezeAction(),      reregisterAction(),
      cancelAction(),        freeBatchAction(),
  };
  return kActions;
}

}  // namespace

std::vector<const ActionSpec*> actionSpecs() {
  std::vector<const ActionSpec*> specs;
  for (const Action& action : actions()) specs.push_back(&action.spec);
  return specs;
}

const Action& actionOf(const ActionSpec& spec) {
  return *std::ranges::find(actions(), &spec, [](const Action& action) { return &action.spec; });
}

}  // namespace moonquake::harness
