// Recognises the abort messages of assert, of glog's and absl's CHECK, and of glibc's allocator.
#include "reports/triage/shapes/common.h"

namespace moonquake::reports::assertion_shape {
namespace {

constexpr std::string_view kMarker =
    R"(: Assertion [`']|Check failed: |F\d{4,8} \d\d:\d\d:\d\d\.\d+ +\d+ )"
    R"(|(?:free|malloc|realloc|munmap_chunk)\(\): |double free or corruption)"
    R"(|corrupted (?:size vs|double-linked)|\*\*\* (?:stack smashing|buffer overflow) detected)";

const Regex kAssert(R"((\S+:\d+): (.*): Assertion [`'](.*)' failed)");
const Regex kCheck(R"((?:(\S+:\d+)[\]:] +)?Check failed: (.*))");
const Regex kFatal(R"(F\d{4,8} \S+ +\d+ (\S+:\d+)\] (.*))");
// "(0 vs. 1)" and the message after it hold values that differ from run to run.
const Regex kValues(R"( \([^()]* vs\. .*)");
const Regex kHeap(
    R"(^\s*(?:\w+\(\): (?:invalid|double|corrupted|unaligned|memory)|double free or|corrupted |\*\*\* ).*)");

void describeAssert(FailureSighting& sighting, const RegexMatch& failed, StackTrace stack) {
  sighting.key = normalizeMessage(failed[3]) + " ";
  const std::string what = "failed assertion (" + std::string(truncateUtf8(failed[3], 120)) + ")";
  stack.add(failed[2], failed[1]);
  sighting.failure.title = what + " in " + stack.topFunction();
  if (stack.hasOwnFrames()) stack.describe(sighting, what, stack.key(1));
}

void describeCheck(FailureSighting& sighting, std::string_view location, std::string_view message) {
  const std::string condition = kValues.replace(truncateUtf8(message, 120), "");
  sighting.key = normalizeMessage(condition) + " @" + fileNameOf(location);
  sighting.failure.location = shortLocation(location);
  sighting.failure.title = "failed check (" + condition + ")";
  if (!location.empty()) sighting.failure.title += " in " + fileNameOf(location);
}

bool begin(std::string_view line, ProcessLog& process) {
  FailureSighting sighting = process.newSighting(line, "assertion");
  sighting.precedes_abort = true;
  if (const RegexMatch failed = kAssert.find(line)) {
    describeAssert(sighting, failed, process.newStack());
  } else if (const RegexMatch check = kCheck.find(line)) {
    describeCheck(sighting, check[1], check[2]);
  } else if (const RegexMatch fatal = kFatal.find(line)) {
    describeCheck(sighting, fatal[1], fatal[2]);
  } else if (kHeap.foundIn(line)) {
    // Which allocator check fails, and where, depends on what the memory held, so the key is the
    // test.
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

LogShape shape() { return {kMarker, begin}; }

}  // namespace moonquake::reports::assertion_shape
