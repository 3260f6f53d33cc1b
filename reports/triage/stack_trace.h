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

/// Knows the frames of runtimes, standard libraries and test frameworks, and those that a user
/// adds.
class FrameFilter {
 public:
  /// Returns why `pattern` is not a regular expression, or nothing.
  std::string ignore(std::string_view pattern);
  bool isForeign(std::string_view function, std::string_view place) const;

 private:
  std::deque<Pattern> ignored_;
};

class Stack {
 public:
  explicit Stack(const FrameFilter& filter) : filter_(&filter) {}

  /// Innermost first. `place` is a source file with its line, a library, or empty.
  void add(std::string_view function, std::string_view place);
  /// Forgets the frames so far, which were a signal handler's.
  void clear() { *this = Stack(*filter_); }

  bool hasOwnFrames() const { return !own_.empty(); }
  /// The innermost own function, or else the innermost that has a name.
  std::string top() const;

  /// Stands for the innermost `depth` own functions in a signature.
  std::string key(std::size_t depth) const;
  /// Stands for the function that wanted the memory, past any wrappers of the allocator.
  std::string allocationKey() const;
  /// Stands for the functions that recur, wherever among them the stack ran out.
  std::string recursionKey() const;

  /// Sets the frames, the location, the title "`what` in top()", and adds `key` to the key.
  void describe(Sighting& sighting, std::string_view what, std::string_view key) const;

 private:
  struct Frame {
    Symbol symbol;
    std::string place;
  };
  static std::string keyOf(const Frame& frame, bool innermost);

  const FrameFilter* filter_;
  std::vector<Frame> own_;
  std::vector<std::string> foreign_;
};

/// Describes death by `signal` ("SEGV", "ABRT", or empty if unknown), the same for every tool.
void describeSignal(Sighting& sighting, std::string_view signal, const Stack& stack);

}  // namespace moonquake::reports
