#include "reports/triage/shapes/sanitizer_frame_parser.h"

#include <algorithm>

#include "reports/triage/log_text.h"

namespace moonquake::reports {
namespace {

constexpr int kRegionBits = 28;
constexpr std::size_t kMaxAddressRegions = 16;

// gdb's frames do not match, since they have two spaces after the number.
const Regex kFrameNumber(R"((?:^|[\s=])#(\d+) (?:0x([[:xdigit:]]+) +(?:in )?|[^ ]))");
const Regex kPc(R"(\bpc 0x([[:xdigit:]]+))");
const Regex kFrameLocation(R"(^(?:<null>|\S+:\d+|\S+\.\w{1,3})$)");

std::uint64_t regionOf(std::string_view address) { return parseNumber(address, 16) >> kRegionBits; }

/// Removes a final "(...)" that contains `mark`, and returns its content.
std::string_view takeParenthesised(std::string_view& text, std::string_view mark) {
  const std::size_t open = text.rfind('(');
  if (!text.ends_with(')') || text.find(mark, open) == std::string_view::npos) return {};
  const std::string_view note = text.substr(open + 1, text.size() - open - 2);
  text = trimmed(text.substr(0, open));
  return note;
}

void addFrame(std::string_view text, StackTrace& stack) {
  takeParenthesised(text, "BuildId: ");
  const std::string_view module = takeParenthesised(text, "+0x");
  // A path may hold spaces.
  std::size_t space = std::min({text.find(" /"), text.find(" ../"), text.find(" ./")});
  if (space == std::string_view::npos) {
    space = text.rfind(' ');
    if (space != std::string_view::npos && !kFrameLocation.foundIn(text.substr(space + 1)))
      space = text.npos;
  }
  const std::string_view file = space == std::string_view::npos ? "" : text.substr(space + 1);
  stack.add(text.substr(0, space),
            file.empty() || file == "<null>" ? module.substr(0, module.rfind("+0x")) : file);
}

}  // namespace

void SanitizerFrameParser::notePc(std::string_view line) { noteAddress(kPc.find(line)[1]); }

void SanitizerFrameParser::noteAddress(std::string_view address) {
  if (address.empty() || regions_.size() == kMaxAddressRegions) return;
  if (std::ranges::count(regions_, regionOf(address)) == 0) regions_.push_back(regionOf(address));
}

bool SanitizerFrameParser::parseFrame(std::string_view line, StackTrace* stack) {
  if (!next_frame_ || line.find('#') == std::string_view::npos) return false;
  const RegexMatch frame = kFrameNumber.find(line);
  if (!frame || parseNumber(frame[1]) != next_frame_) return false;
  if (addresses_ == (frame[2].empty() ? AddressPresence::kAlways : AddressPresence::kNever))
    return false;
  ++*next_frame_;
  noteAddress(frame[2]);
  const std::size_t end = frame[0].data() + frame[0].size() - line.data();
  if (stack != nullptr) addFrame(line.substr(frame[2].empty() ? end - 1 : end), *stack);
  return true;
}

bool SanitizerFrameParser::recognises(std::string_view line) const {
  const RegexMatch frame = kFrameNumber.find(line);
  return frame && parseNumber(frame[1]) == next_frame_ &&
         std::ranges::count(regions_, regionOf(frame[2])) > 0;
}

}  // namespace moonquake::reports
