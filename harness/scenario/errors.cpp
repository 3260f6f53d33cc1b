#include "harness/scenario/errors.h"

#include <fmt/core.h>

#include "harness/scenario/limits.h"

namespace moonquake::harness {
namespace {

std::string place(const std::string& file, Position position, std::span<const Override> overrides) {
  if (position.line > 0) return fmt::format("{}:{}:{}", file, position.line, position.column);
  if (position.column == 0) return file;
  return fmt::format("{}: --set {}", file, overrides[position.column - 1].path);
}

}  // namespace

void Errors::add(Position position, std::string message) {
  if (count_++ == limits::kErrors) throw TooMany{};
  errors_.emplace(position, std::move(message));
}

std::vector<std::string> Errors::lines(const std::string& file,
                                       std::span<const Override> overrides) const {
  std::vector<std::string> lines;
  lines.reserve(errors_.size());
  for (const auto& [position, message] : errors_) {
    lines.push_back(fmt::format("{}: {}", place(file, position, overrides), message));
  }
  return lines;
}

}  // namespace moonquake::harness
