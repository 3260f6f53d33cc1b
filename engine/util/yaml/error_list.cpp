#include "engine/util/yaml/error_list.h"

#include <fmt/core.h>

#include "engine/util/yaml/limits.h"

namespace moonquake::yaml {
namespace {

std::string formatPosition(const std::string& file, Position position,
                           std::span<const std::string> external_sources) {
  if (position.line > 0) return fmt::format("{}:{}:{}", file, position.line, position.column);
  if (position.column == 0) return file;
  return fmt::format("{}: {}", file, external_sources[position.column - 1]);
}

}  // namespace

void ErrorList::add(Position position, std::string message) {
  if (count_++ == limits::kErrors) throw LimitReached{};
  errors_.emplace(position, std::move(message));
}

std::vector<std::string> ErrorList::collect(const std::string& file,
                                            const std::function<void(ErrorList&)>& read,
                                            std::span<const std::string> external_sources) {
  ErrorList errors;
  bool stopped = false;
  try {
    read(errors);
  } catch (const LimitReached&) {
    stopped = true;
  }
  std::vector<std::string> lines;
  lines.reserve(errors.errors_.size() + 1);
  for (const auto& [position, message] : errors.errors_) {
    lines.push_back(
        fmt::format("{}: {}", formatPosition(file, position, external_sources), message));
  }
  if (stopped) lines.push_back(fmt::format("{}: stopped after {} errors", file, limits::kErrors));
  return lines;
}

}  // namespace moonquake::yaml
