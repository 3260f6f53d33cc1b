#include "harness/exec/leak_and_misuse_report.h"

#include <fmt/core.h>

#include <algorithm>

namespace moonquake::exec {
namespace {

constexpr std::size_t kMisusesShown = 50;

}  // namespace

std::string nameOf(const Guest& guest) { return fmt::format("{}[{}]", guest.program, guest.pid); }

void Findings::count(const Guest& guest, const preload::Counted& counted) {
  Holder& holder = holders_[guest.id];
  if (holder.name.empty()) holder.name = nameOf(guest);
  holder.objects[counted.kind] += counted.change;
  if (holder.objects[counted.kind] == 0) holder.objects.erase(counted.kind);
  if (holder.objects.empty()) holders_.erase(guest.id);
}

void Findings::misuse(const Guest& guest, const std::string& what) {
  std::string line = fmt::format("misuse by {}: {}", nameOf(guest), what);
  const auto known =
      std::ranges::find(misuses_, line, [](const auto& entry) { return entry.first; });
  if (known != misuses_.end()) {
    ++known->second;
  } else if (misuses_.size() < kMisusesShown) {
    misuses_.emplace_back(std::move(line), 1);
  } else {
    ++other_misuses_;
  }
}

std::vector<std::string> Findings::lines(Guests& guests) const {
  std::vector<std::string> lines;
  for (const auto& [id, holder] : holders_) {
    std::string objects;
    for (const auto& [kind, count] : holder.objects) {
      objects += (objects.empty() ? "" : ", ") + countOf(count, kind);
    }
    const char* verb = guests.find(id) != nullptr ? "is still running, and holds" : "leaked";
    lines.push_back(fmt::format("{} {} {}", holder.name, verb, objects));
  }
  for (const auto& [line, times] : misuses_) {
    lines.push_back(times == 1 ? line : fmt::format("{} ({} times)", line, times));
  }
  if (other_misuses_ > 0) lines.push_back(fmt::format("other misuse: {} more", other_misuses_));
  return lines;
}

}  // namespace moonquake::exec
