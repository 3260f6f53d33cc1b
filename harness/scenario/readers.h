// The readers of a scenario's parts. Each reports what is wrong and returns what it could read, so
// its result means something only if no error was added.
#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "harness/scenario/document.h"
#include "harness/scenario/limits.h"
#include "harness/scenario/load.h"
#include "harness/scenario/scenario.h"

namespace moonquake::harness {

using EngineSettings = std::map<std::string, std::string>;

inline constexpr std::uint64_t kFormatVersion = 1;
inline constexpr std::string_view kAnyNode = "any";

/// Top-level keys that start with "x-" only hold anchors, which have been written out.
inline void dropAnchorHolders(Item& root) {
  std::erase_if(root.children, [](const Item& entry) { return entry.key.starts_with("x-"); });
}

void applyOverrides(std::span<const Override> overrides, Item& root, Errors& errors);

/// Lays the settings of `item` over `settings`.
EngineSettings readEngine(const Item& item, EngineSettings settings, Errors& errors);

class Section;

/// A path in a file starts from that file's folder, and one on the command line does not.
std::string pathOf(const Item& item, const std::string& scenario_file);
/// The path that the section's `library` gives, or "".
std::string readLibrary(const Section& section, const std::string& scenario_file);

/// What the top level gives every node.
struct NodeDefaults {
  EngineSettings engine;
  std::string library;
  std::string scenario_file;
};

/// The nodes, and what their names and their groups' names stand for.
class NodeTable {
 public:
  NodeTable(const Item& item, const NodeDefaults& defaults, Errors& errors);

  const std::vector<NodeSpec>& nodes() const { return nodes_; }

  /// The nodes that `item` names, in rising order. Empty if any name is wrong.
  std::vector<NodeIndex> resolve(const Item& item, std::string_view key, Errors& errors) const;

 private:
  void add(const Item& entry, const NodeDefaults& defaults, Errors& errors);
  void define(const std::string& name, std::vector<NodeIndex> members, const Item& entry,
              Errors& errors);

  std::vector<NodeSpec> nodes_;
  std::map<std::string, std::vector<NodeIndex>, std::less<>> names_;
  bool complete_ = true;  ///< If not, an unknown name may be one that could not be read.
};

struct TraceBlock;

/// For the flows of one scenario, whose traces share a limit.
class TraceReader {
 public:
  explicit TraceReader(std::string scenario_file) : scenario_file_(std::move(scenario_file)) {}

  /// Completes a flow whose other keys have been read.
  void read(const Section& section, Flow& flow);

 private:
  Status load(const std::string& path, std::vector<TraceBlock>& blocks);

  std::string scenario_file_;
  std::size_t bytes_left_ = limits::kTraceBytes;
};

/// The same document, which can now be saved in any folder.
Item withAbsoluteTraces(Item root, const std::string& scenario_file);

/// All but their `expect`. It needs the scenario's `file` and `transports`.
std::vector<Flow> readFlows(const Item& item, const Scenario& scenario, const NodeTable& nodes,
                            Errors& errors);
/// When the last request of any trace is due.
Duration timeToReplay(std::span<const Flow> flows);

/// These three need the scenario's `duration`, `nodes` and `transports`.
void readFlowExpects(const Item& item, Scenario& scenario, Errors& errors);
std::vector<Fault> readFaults(const Item& item, const Scenario& scenario, const NodeTable& nodes,
                              Errors& errors);
/// A block may hold `violations` only if there is somewhere to add them.
std::vector<ExpectBlock> readExpect(const Item& item, const Scenario& scenario, Errors& errors,
                                    std::vector<Promise>* violations = nullptr);

/// Numbers the repeats among identities.
class Identities {
 public:
  std::string unique(const std::string& identity) {
    const int nth = ++seen_[identity];
    return nth == 1 ? identity : identity + " #" + std::to_string(nth);
  }

 private:
  std::map<std::string, int> seen_;
};

}  // namespace moonquake::harness
