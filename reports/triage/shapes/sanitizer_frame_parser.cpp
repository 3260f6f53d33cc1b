#include "reports/triage/shapes/sanitizer_frame_parser.h"

#include <algorithm>

#include "reports/triage/log_text.h"

namespace moonquake::reports {
namespace {

constexpr int kRegionBits = 28;
constexpr std::size_t kMostRegions = 16;

// gdb's frames differ by their two spaces.
const Pattern kNumber(R"((?:^|[\s=])#(\d+) (?:0x([[:xdigit:]]+) +(?:in )?|[^ ]))");
const Pattern kPc(R"(\bpc 0x([[:xdigit:]]+))");
const Pattern kPlace(R"(^(?:<null>|\S+:\d+|\S+\.\w{1,3})$)");

std::uint64_t regionOf(std::string_view address) { return numberOf(address, 16) >> kRegionBits; }

/// Removes a last "(...)" that holds `mark`, and returns what is inside.
std::string_view takeNote(std::string_view& text, std::string_view mark) {
  const std::size_t open = text.rfind('(');
  if (!text.ends_with(')') || text.find(mark, open) == std::string_view::npos) return {};
  const std::string_view note = text.substr(open + 1, text.size() - open - 2);
  text = trimmed(text.substr(0, open));
  return note;
}

void addFrame(std::string_view text, Stack& stack) {
  takeNote(text, "BuildId: ");
  const std::string_view module = takeNote(text, "+0x");
  // A path may hold spaces.
  std::size_t space = std::min({text.find(" /"), text.find(" ../"), text.find(" ./")});
  if (space == std::string_view::npos) {
    space = text.rfind(' ');
    if (space != std::string_view::npos && !kPlace.in(text.substr(space + 1))) space = text.npos;
  }
  const std::string_view file = space == std::string_view::npos ? "" : text.substr(space + 1);
  stack.add(text.substr(0, space),
            file.empty() || file == "<null>" ? module.substr(0, module.rfind("+0x")) : file);
}

}  // namespace

void NumberedFrames::notePc(std::string_view line) { note(kPc.find(line)[1]); }

void NumberedFrames::note(std::string_view address) {
  if (address.empty() || regions_.size() == kMostRegions) return;
  if (std::ranges::count(regions_, regionOf(address)) == 0) regions_.push_back(regionOf(address));
}

bool NumberedFrames::take(std::string_view line, Stack* stack) {
  if (!next_ || line.find('#') == std::string_view::npos) return false;
  const Match frame = kNumber.find(line);
  if (!frame || numberOf(frame[1]) != next_) return false;
  if (addresses_ == (frame[2].empty() ? Addresses::kAlways : Addresses::kNever)) return false;
  ++*next_;
  note(frame[2]);
  const std::size_t end = frame[0].data() + frame[0].size() - line.data();
  if (stack != nullptr) addFrame(line.substr(frame[2].empty() ? end - 1 : end), *stack);
  return true;
}

bool NumberedFrames::recognises(std::string_view line) const {
  const Match frame = kNumber.find(line);
  return frame && numberOf(frame[1]) == next_ &&
         std::ranges::count(regions_, regionOf(frame[2])) > 0;
}

}  // namespace moonquake::reports
