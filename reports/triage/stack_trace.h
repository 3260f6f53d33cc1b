// A stack trace, reduced to the frames that are the program's own.
#pragma once

#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "reports/triage/function_symbol.h"
#include "reports/triage/regex.h"
#include "reports/triage/sighting.h"

namespace moonquake::reports {

/// Recognises external frames: those of runtimes, standard libraries and test frameworks, and those
/// that a user lists.
class StackFrameFilter {
 public:
  /// Returns why `pattern` is not a valid regular expression, or an empty string.
  std::string ignore(std::string_view pattern);
  bool isExternal(std::string_view function, std::string_view location) const;

 private:
  std::deque<Regex> ignored_;
};

class StackTrace {
 public:
  explicit StackTrace(const StackFrameFilter& filter) : filter_(&filter) {}

  /// Add the innermost frame first. `location` is a source file with its line, a library, or empty.
  void add(std::string_view function, std::string_view location);
  /// Discards the frames so far, for example because they were a signal handler's.
  void clear() { *this = StackTrace(*filter_); }

  bool hasOwnFrames() const { return !own_frames_.empty(); }
  /// Returns the innermost of the program's own functions, or else the innermost function that has
  /// a name.
  std::string topFunction() const;

  /// Returns a signature key for the innermost `depth` of the program's own functions.
  std::string key(std::size_t depth) const;
  /// Returns a key for the function that requested the memory, skipping wrappers of the allocator.
  std::string allocationKey() const;
  /// Returns a key for the recursing functions, which does not depend on where the stack ran out.
  std::string recursionKey() const;

  /// Sets the sighting's frames, its location and the title "WHAT in FUNCTION", and appends `key`
  /// to its key.
  void describe(FailureSighting& sighting, std::string_view what, std::string_view key) const;

 private:
  struct Frame {
    FunctionSymbol symbol;
    std::string location;
  };
  static std::string keyOf(const Frame& frame, bool innermost);

  const StackFrameFilter* filter_;
  std::vector<Frame> own_frames_;
  std::vector<std::string> external_;
};

/// Describes a process that `signal` killed, in the same way for every tool. `signal` is like
/// "SEGV" or "ABRT", or empty if it is unknown.
void describeSignal(FailureSighting& sighting, std::string_view signal, const StackTrace& stack);

}  // namespace moonquake::reports
