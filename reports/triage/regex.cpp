#include "reports/triage/regex.h"

#include <re2/re2.h>
#include <re2/set.h>

#include <algorithm>
#include <stdexcept>

namespace moonquake::reports {
namespace {

RE2::Options bytewiseOptions() {
  RE2::Options options(RE2::Latin1);
  options.set_log_errors(false);
  return options;
}

}  // namespace

struct Regex::Compiled : RE2 {
  using RE2::RE2;
};

Regex::Regex(std::string source) : source_(std::move(source)) {}
Regex::~Regex() = default;

const Regex::Compiled& Regex::compiled() const {
  std::call_once(once_,
                 [this] { compiled_ = std::make_unique<Compiled>(source_, bytewiseOptions()); });
  // RE2 itself would silently fail to match.
  if (!compiled_->ok()) throw std::logic_error(source_ + ": " + compiled_->error());
  return *compiled_;
}

std::string Regex::error() const { return RE2(source_, bytewiseOptions()).error(); }

bool Regex::foundIn(std::string_view text) const {
  return compiled().Match(text, 0, text.size(), RE2::UNANCHORED, nullptr, 0);
}

RegexMatch Regex::find(std::string_view text) const {
  RegexMatch match;
  std::array<re2::StringPiece, std::tuple_size_v<decltype(match.groups)>> groups;
  const int count = std::min<int>(compiled().NumberOfCapturingGroups() + 1, groups.size());
  match.found = compiled().Match(text, 0, text.size(), RE2::UNANCHORED, groups.data(), count);
  for (int i = 0; match.found && i < count; ++i) {
    match.groups[i] = {groups[i].data(), groups[i].size()};
  }
  return match;
}

std::string Regex::replace(std::string_view text, std::string_view replacement) const {
  std::string result(text);
  RE2::GlobalReplace(&result, compiled(), replacement);
  return result;
}

struct RegexSet::Compiled : RE2::Set {
  using Set::Set;
};

RegexSet::RegexSet(const std::vector<std::string_view>& sources)
    : compiled_(std::make_unique<Compiled>(bytewiseOptions(), RE2::UNANCHORED)) {
  std::string error;
  for (const std::string_view source : sources) {
    if (compiled_->Add(source, &error) < 0) throw std::logic_error(error);
  }
  if (!compiled_->Compile()) throw std::bad_alloc();
}

RegexSet::~RegexSet() = default;

std::vector<int> RegexSet::matchingIndices(std::string_view text) const {
  std::vector<int> found;
  // Asking which expressions match costs allocations, and most lines match none.
  if (compiled_->Match(text, nullptr)) compiled_->Match(text, &found);
  std::ranges::sort(found);
  return found;
}

}  // namespace moonquake::reports
