#include "harness/exec/leak_and_misuse_report.h"

#include <fmt/core.h>

#include <algorithm>

namespace moonquake::exec {
namespace {

constexpr std::size_t kMaxMisusesShown = 50;

}  // namespace

std::string nameOf(const SupervisedProcess& process) {
  return fmt::format("{}[{}]", process.program, process.pid);
}

void LeakAndMisuseReport::recordObjectCount(const SupervisedProcess& process, VerbsObjectKind kind,
                                            int change) {
  ProcessObjects& held = objects_by_process_[process.id];
  if (held.name.empty()) held.name = nameOf(process);
  held.objects[kind] += change;
  if (held.objects[kind] == 0) held.objects.erase(kind);
  if (held.objects.empty()) objects_by_process_.erase(process.id);
}

void LeakAndMisuseReport::recordMisuse(const SupervisedProcess& process, const std::string& what) {
  std::string line = fmt::format("misuse by {}: {}", nameOf(process), what);
  const auto known =
      std::ranges::find(misuses_, line, [](const auto& entry) { return entry.first; });
  if (known != misuses_.end()) {
    ++known->second;
  } else if (misuses_.size() < kMaxMisusesShown) {
    misuses_.emplace_back(std::move(line), 1);
  } else {
    ++other_misuses_;
  }
}

std::vector<std::string> LeakAndMisuseReport::lines(SupervisedProcesses& processes) const {
  std::vector<std::string> lines;
  for (const auto& [id, held] : objects_by_process_) {
    std::string objects;
    for (const auto& [kind, count] : held.objects) {
      objects += (objects.empty() ? "" : ", ") + formatCount(count, kind);
    }
    const char* verb = processes.find(id) != nullptr ? "is still running, and holds" : "leaked";
    lines.push_back(fmt::format("{} {} {}", held.name, verb, objects));
  }
  for (const auto& [line, times] : misuses_) {
    lines.push_back(times == 1 ? line : fmt::format("{} ({} times)", line, times));
  }
  if (other_misuses_ > 0) lines.push_back(fmt::format("other misuse: {} more", other_misuses_));
  return lines;
}

}  // namespace moonquake::exec
