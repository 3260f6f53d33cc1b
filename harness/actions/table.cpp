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
Action cqOverrunAction();
Action gidChangeAction();
Action portDownAction();
Action deviceFatalAction();
Action partitionAction();
Action holdAction();
Action delayAction();
Action lossAction();
Action throttleAction();
Action connResetAction();
Action streamFailAction();
Action strayClientAction();
Action killAction();
Action stopAction();
Action freezeAction();
Action reregisterAction();
Action unregisterAction();
Action fenceAction();
Action cancelAction();
Action freeBatchAction();
Action strayRequestAction();
Action storeDownAction();

namespace {

const std::vector<Action>& actions() {
  static const std::vector<Action> kActions = {
      statusCorruptAction(), submitFailAction(),   submitDelayAction(), installFailAction(),
      qpTeardownAction(),    zeroQpAction(),       wcErrorAction(),     verbsFailAction(),
      bitFlipAction(),       cqOverrunAction(),    gidChangeAction(),   portDownAction(),
      deviceFatalAction(),   partitionAction(),    holdAction(),        delayAction(),
      lossAction(),          throttleAction(),     connResetAction(),   streamFailAction(),
      strayClientAction(),   killAction(),         stopAction(),        freezeAction(),
      reregisterAction(),    unregisterAction(),   fenceAction(),       cancelAction(),
      freeBatchAction(),     strayRequestAction(), storeDownAction(),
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
