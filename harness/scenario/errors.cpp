#include "harness/scenario/errors.h"

#include <fmt/core.h>

#include <set>

namespace moonquake::harness {
namespace {

constexpr std::size_t kMostShown = 100;

std::string place(const std::string& file, Position position, std::span<const Override> overrides) {
  if (position.line > 0) return fmt::format("{}:{}:{}", file, position.line, position.column);
  if (position.column == 0) return file;
  return fmt::format("{}: --set {}", file, overrides[position.column - 1].path);
}

}  // namespace

std::vector<std::string> Errors::lines(const std::string& file,
                                       std::span<const Override> overrides) const {
  const std::set<std::pair<Position, std::string>> sorted(errors_.begin(), errors_.end());
  std::vector<std::string> lines;
  for (const auto& [position, message] : sorted) {
    if (lines.size() == kMostShown) {
      lines.push_back(fmt::format("{}: and {} more errors", file, sorted.size() - kMostShown));
      break;
    }
    lines.push_back(fmt::format("{}: {}", place(file, position, overrides), message));
  }
  return lines;
}

}  // namespace moonquake::harness
