// Starting a process that may end badly, and telling how it did.
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>

#include "harness/process/checked_fd.h"

namespace moonquake::harness {

/// As `fork`, but throws std::system_error. The child prints to `output`, writes no core file, and
/// gets `signal` when this process ends.
pid_t forkChild(const Descriptor& output, int signal);

/// Whether LeakSanitizer is linked in.
bool checksForLeaks();
/// Whether it finds and prints any.
bool heapLeaks();
/// The exit status of a child that has.
inline constexpr int kLeakedStatus = 97;

/// "the process died of signal 11 (Segmentation fault)", from what `waitpid` gave.
std::string causeOfDeath(int status);

/// The first line of a sanitizer's report or of a fatal signal's stack, or nothing.
std::string_view firstSignOfDeath(std::string_view output);
/// ThreadSanitizer prints nothing until a child of the process has named the report's frames.
bool hasChildren(pid_t pid);
/// What follows "SUMMARY: " in the last report, or nothing.
std::string_view sanitizerSummary(std::string_view output);
/// Cut to the size that results keep.
std::string withoutMiddle(std::string output);

}  // namespace moonquake::harness
