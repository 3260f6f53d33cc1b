// The readers for each part of a scenario. Each reports its errors and returns what it could read,
// so its result is meaningful only if it added no error.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/util/yaml/file.h"
#include "harness/scenario/limits.h"
#include "harness/scenario/load.h"
#include "harness/scenario/scenario.h"
#include "harness/scenario/section_reader.h"

namespace moonquake::harness {

using EngineSettingsMap = std::map<std::string, std::string>;

inline constexpr yaml::FileFormat kScenarioFormat{
    .expected = R"(a scenario has at least the keys "nodes" and "workload")"};
inline constexpr std::string_view kProfileNeedsLibrary =
    "it names no library; give --library PATH, or the key \"library\"";
inline constexpr std::string_view kAnyNode = "any";
/// In a fault, this names the metadata store, unless a node or a group has that name.
inline constexpr std::string_view kStoreNode = "store";

/// Removes the top-level keys that start with "x-". They only hold YAML anchors, which the parser
/// has already expanded.
inline void dropAnchorKeys(Item& root) {
  std::erase_if(root.children, [](const Item& entry) { return entry.key.starts_with("x-"); });
}

void applyOverrides(std::span<const ScenarioOverride> overrides, Item& root, ErrorList& errors);

/// Returns `settings`, overridden by the settings in `item`.
EngineSettingsMap readEngine(const Item& item, EngineSettingsMap settings, ErrorList& errors);

class SectionReader;

/// Rejects the section's `name` unless it is one short line.
void checkName(const SectionReader& section, std::string_view name);
/// A relative path in a scenario file is resolved against that file's folder. A path from the
/// command line is left as it is.
std::string resolvePath(const Item& item, const std::string& scenario_file);
/// Returns the path in the section's `library` key, or "".
std::string readLibrary(const SectionReader& section, const std::string& scenario_file);

/// The values that every node inherits from the top level of the scenario.
struct NodeDefaults {
  EngineSettingsMap engine;
  std::string library;
  std::optional<Profile> profile;
  std::string scenario_file;
};

/// Reads the scenario's nodes, and resolves the names of nodes and groups to node indexes.
class NodeTable {
 public:
  NodeTable(const Item& item, const NodeDefaults& defaults, ErrorList& errors);

  const std::vector<NodeSpec>& nodes() const { return nodes_; }
  bool defines(std::string_view name) const { return names_.contains(name); }

  /// Returns the nodes that `item` names, in ascending order. The result is empty if any name is
  /// wrong.
  std::vector<NodeIndex> resolve(const Item& item, std::string_view key, ErrorList& errors) const;

 private:
  void add(const Item& entry, const NodeDefaults& defaults, ErrorList& errors);
  void define(const std::string& name, std::vector<NodeIndex> members, const Item& entry,
              ErrorList& errors);

  std::vector<NodeSpec> nodes_;
  std::map<std::string, std::vector<NodeIndex>, std::less<>> names_;
  /// If this is false, an unknown name may belong to a node that could not be read, so it is not
  /// reported.
  bool complete_ = true;
};

struct TracedKvBlock;

/// Reads the request traces of one scenario's flows, which share a size limit.
class RequestTraceReader {
 public:
  explicit RequestTraceReader(std::string scenario_file)
      : scenario_file_(std::move(scenario_file)) {}

  /// Completes a flow whose other keys have already been read.
  void read(const SectionReader& section, Flow& flow);

 private:
  Status load(const std::string& path, std::vector<TracedKvBlock>& blocks);

  std::string scenario_file_;
  std::size_t bytes_left_ = limits::kTraceBytes;
};

/// Reads the flows, except for their `expect` keys. The scenario's `file` and `transports` must be
/// set.
std::vector<Flow> readFlows(const Item& item, const Scenario& scenario, const NodeTable& nodes,
                            ErrorList& errors);
/// Returns the time at which the last request of any trace is due.
Duration replayDuration(std::span<const Flow> flows);

/// These three functions need the scenario's `duration`, `nodes` and `transports` to be set.
void readFlowExpects(const Item& item, Scenario& scenario, ErrorList& errors);
std::vector<Fault> readFaults(const Item& item, const Scenario& scenario, const NodeTable& nodes,
                              ErrorList& errors);
/// A block may contain `violations` only if that argument is not null.
std::vector<ExpectBlock> readExpect(const Item& item, const Scenario& scenario, ErrorList& errors,
                                    std::vector<Promise>* violations = nullptr);

/// Makes the identities of flows or faults unique, by appending a number to each repeat.
class IdentityDeduplicator {
 public:
  std::string unique(const std::string& identity) {
    const int nth = ++seen_[identity];
    return nth == 1 ? identity : identity + " #" + std::to_string(nth);
  }

 private:
  std::map<std::string, int> seen_;
};

}  // namespace moonquake::harness
