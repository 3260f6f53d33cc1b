#include "reports/triage/regex.h"

#include <re2/re2.h>
#include <re2/set.h>

#include <algorithm>
#include <stdexcept>

namespace moonquake::reports {
namespace {

RE2::Options bytewise() {
  RE2::Options options(RE2::Latin1);
  options.set_log_errors(false);
  return options;
}

}  // namespace

struct Pattern::Compiled : RE2 {
  using RE2::RE2;
};

Pattern::Pattern(std::string source) : source_(std::move(source)) {}
Pattern::~Pattern() = default;

const Pattern::Compiled& Pattern::compiled() const {
  std::call_once(once_, [this] { compiled_ = std::make_unique<Compiled>(source_, bytewise()); });
  // RE2 would only fail to match.
  if (!compiled_->ok()) throw std::logic_error(source_ + ": " + compiled_->error());
  return *compiled_;
}

std::string Pattern::error() const { return RE2(source_, bytewise()).error(); }

bool Pattern::in(std::string_view text) const {
  return compiled().Match(text, 0, text.size(), RE2::UNANCHORED, nullptr, 0);
}

Match Pattern::find(std::string_view text) const {
  Match match;
  std::array<re2::StringPiece, std::tuple_size_v<decltype(match.groups)>> groups;
  const int count = std::min<int>(compiled().NumberOfCapturingGroups() + 1, groups.size());
  match.found = compiled().Match(text, 0, text.size(), RE2::UNANCHORED, groups.data(), count);
  for (int i = 0; match.found && i < count; ++i) {
    match.groups[i] = {groups[i].data(), groups[i].size()};
  }
  return match;
}

std::string Pattern::replace(std::string_view text, std::string_view with) const {
  std::string result(text);
  RE2::GlobalReplace(&result, compiled(), with);
  return result;
}

struct PatternSet::Compiled : RE2::Set {
  using Set::Set;
};

PatternSet::PatternSet(const std::vector<std::string_view>& sources)
    : compiled_(std::make_unique<Compiled>(bytewise(), RE2::UNANCHORED)) {
  std::string error;
  for (const std::string_view source : sources) {
    if (compiled_->Add(source, &error) < 0) throw std::logic_error(error);
  }
  if (!compiled_->Compile()) throw std::bad_alloc();
}

PatternSet::~PatternSet() = default;

std::vector<int> PatternSet::in(std::string_view text) const {
  std::vector<int> found;
  // Asking which ones costs allocations, and most lines have none.
  if (compiled_->Match(text, nullptr)) compiled_->Match(text, &found);
  std::ranges::sort(found);
  return found;
}

}  // namespace moonquake::reports
