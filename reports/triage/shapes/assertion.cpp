// The last words of assert, of glog's and absl's CHECK, and of glibc's allocator.
#include "reports/triage/shapes/common.h"

namespace moonquake::reports::assertion_shape {
namespace {

constexpr std::string_view kCue =
    R"(: Assertion [`']|Check failed: |F\d{4,8} \d\d:\d\d:\d\d\.\d+ +\d+ )"
    R"(|(?:free|malloc|realloc|munmap_chunk)\(\): |double free or corruption)"
    R"(|corrupted (?:size vs|double-linked)|\*\*\* (?:stack smashing|buffer overflow) detected)";

const Pattern kAssert(R"((\S+:\d+): (.*): Assertion [`'](.*)' failed)");
const Pattern kCheck(R"((?:(\S+:\d+)[\]:] +)?Check failed: (.*))");
const Pattern kFatal(R"(F\d{4,8} \S+ +\d+ (\S+:\d+)\] (.*))");
// "(0 vs. 1)", and the message after it, hold values of this run.
const Pattern kValues(R"( \([^()]* vs\. .*)");
const Pattern kHeap(
    R"(^\s*(?:\w+\(\): (?:invalid|double|corrupted|unaligned|memory)|double free or|corrupted |\*\*\* ).*)");

void describeAssert(Sighting& sighting, const Match& failed, Stack stack) {
  sighting.key = generalised(failed[3]) + " ";
  const std::string what = "failed assertion (" + std::string(clipped(failed[3], 120)) + ")";
  stack.add(failed[2], failed[1]);
  sighting.failure.title = what + " in " + stack.top();
  if (stack.hasOwnFrames()) stack.describe(sighting, what, stack.key(1));
}

void describeCheck(Sighting& sighting, std::string_view place, std::string_view message) {
  const std::string condition = kValues.replace(clipped(message, 120), "");
  sighting.key = generalised(condition) + " @" + fileOf(place);
  sighting.failure.location = shortPlace(place);
  sighting.failure.title = "failed check (" + condition + ")";
  if (!place.empty()) sighting.failure.title += " in " + fileOf(place);
}

bool begin(std::string_view line, Process& process) {
  Sighting sighting = process.sight(line, "assertion");
  sighting.aborts = true;
  if (const Match failed = kAssert.find(line)) {
    describeAssert(sighting, failed, process.newStack());
  } else if (const Match check = kCheck.find(line)) {
    describeCheck(sighting, check[1], check[2]);
  } else if (const Match fatal = kFatal.find(line)) {
    describeCheck(sighting, fatal[1], fatal[2]);
  } else if (kHeap.in(line)) {
    // Which of its checks trips, and where, depends on what the memory held.
    sighting.failure.kind = "memory-corruption";
    sighting.failure.title = "memory corruption (" + std::string(trimmed(line)) + ")";
    sighting.key = withoutParameters(sighting.test);
  } else {
    return false;
  }
  process.add(std::move(sighting));
  return true;
}

}  // namespace

Shape shape() { return {kCue, begin}; }

}  // namespace moonquake::reports::assertion_shape
