#include "engine/util/yaml/error_list.h"

#include <fmt/core.h>

#include "engine/util/yaml/limits.h"

namespace moonquake::yaml {
namespace {

std::string place(const std::string& file, Position position,
                  std::span<const std::string> outside) {
  if (position.line > 0) return fmt::format("{}:{}:{}", file, position.line, position.column);
  if (position.column == 0) return file;
  return fmt::format("{}: {}", file, outside[position.column - 1]);
}

}  // namespace

void Errors::add(Position position, std::string message) {
  if (count_++ == limits::kErrors) throw TooMany{};
  errors_.emplace(position, std::move(message));
}

std::vector<std::string> Errors::gather(const std::string& file,
                                        const std::function<void(Errors&)>& read,
                                        std::span<const std::string> outside) {
  Errors errors;
  bool stopped = false;
  try {
    read(errors);
  } catch (const TooMany&) {
    stopped = true;
  }
  std::vector<std::string> lines;
  lines.reserve(errors.errors_.size() + 1);
  for (const auto& [position, message] : errors.errors_) {
    lines.push_back(fmt::format("{}: {}", place(file, position, outside), message));
  }
  if (stopped) lines.push_back(fmt::format("{}: stopped after {} errors", file, limits::kErrors));
  return lines;
}

}  // namespace moonquake::yaml
