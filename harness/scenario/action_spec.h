// How a fault action declares itself. Validation and help are derived from these declarations, so
// an action's code can rely on every value that a parsed fault gives it.
#pragma once

#include "harness/scenario/value.h"

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace moonquake::harness {

struct Fault;
struct Scenario;

/// Every kind takes `node`, `at`, `when`, `nth`, `after`, `every` and `times`.
enum class ActionKind : std::uint8_t {
  kSingleAct,   ///< Happens, and is over.
  kCondition,   ///< Is in force until it is undone. Also takes `for`.
  kOperations,  ///< A condition that hits operations. Also takes `for`, `chance`, `limit`, `skip`.
};

/// Which of the keys that narrow a fault mean something to an action. The others are refused.
struct ActionScope {
  bool nic = false;
  bool peer = false;
  bool one_way = false;
  bool transport = false;
};

/// What the rest of the harness must know of an action.
struct ActionTraits {
  bool breaks_device = false;  ///< So a real one cannot suffer it.
  bool sim_only = false;
  bool adds_up = false;           ///< Two in force at once do more than one.
  bool replaces_memory = false;   ///< So it puts `freshness` to the test.
  bool waits_for_work = false;    ///< And then may end it.
  bool brings_strangers = false;  ///< Whose streams a node holds until it hears them leave.
  bool blocks = false;            ///< While it is in force, nothing passes where it acts.
  bool leaves_no_trace = false;   ///< So only the traffic of its own time can meet it.
};

struct ActionSpec {
  std::string_view name;
  std::string_view help;  ///< One sentence.
  ActionKind kind = ActionKind::kCondition;
  ActionScope scope{};
  std::vector<KeySpec> keys{};  ///< Its own; read them from `Fault::values`.
  /// For what the tables cannot say: the reason why this fault makes no sense, or "". It sees a
  /// fault that is otherwise valid, and the scenario's nodes and transports.
  std::string (*check)(const Fault&, const Scenario&) = nullptr;
  ActionTraits traits{};
};

/// Every action of this release. The specs live as long as the program. Defined in harness/actions.
std::vector<const ActionSpec*> actionSpecs();

}  // namespace moonquake::harness
