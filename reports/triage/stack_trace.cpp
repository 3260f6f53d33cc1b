#include "reports/triage/stack_trace.h"

#include <algorithm>
#include <map>

#include "reports/triage/log_text.h"

namespace moonquake::reports {
namespace {

constexpr std::size_t kFramesKept = 40;
constexpr std::size_t kFramesShown = 12;
constexpr std::size_t kForeignKept = 3;
constexpr std::size_t kLongestPlace = 200;

const Pattern kForeignFunction(
    R"(^(?:std|testing|google|absl|folly|boost|asio|fmt|spdlog|pybind11|Catch|doctest)::)"
    R"(|^(?:_[_A-Z]|_dl_|_IO_|_int_|_?Py[A-Z_]|pthread_|operator (?:new|delete)))"
    R"(|^(?:_start|start_thread|clone3?|raise|gsignal|killpg|abort|exit|syscall|RUN_ALL_TESTS)"
    R"(|(?:m|c|re|v|aligned_)alloc|c?free|(?:posix_)?memalign|malloc_printerr|execute_native_thread_routine)"
    R"(|mem(?:cpy|move|set|cmp|chr)|bcmp|strn?(?:len|cpy|cat|cmp|dup)|strr?chr|v?[fs]?n?printf)$)"
    R"(|(?i:(?:signal|failure|crash)_?handler)$|^ucs_(?:handle_error|error_|debug_|fatal_))");

const Pattern kForeignPlace(
    R"(^/usr/(?:include|lib/gcc)/|/include/c\+\+/|libsanitizer/|compiler-rt/|/libstdc\+\+-v3/)"
    R"(|^[./]*(?:sysdeps|nptl|csu|stdlib|malloc|assert|libio)/|/glibc-|/googletest/)"
    R"(|(?:^|/)(?:lib(?:c|m|pthread|dl|stdc\+\+|c\+\+(?:abi)?|gcc_s|[almt]san|ubsan)[-.\d]*\.so)"
    R"(|ld-linux|libclang_rt|vgpreload_|vg_replace_))"
    // Valgrind gives no folder, and no namespace for what was inlined.
    R"(|^(?:stl_\w+|std_\w+|new_allocator|alloc_traits|allocator|basic_string|unique_ptr)"
    R"(|shared_ptr\w*|invoke|hashtable\w*)\.h:|^\w+\.tcc:)");

const Pattern kAllocator(R"((?i)alloc(?:ate)?(?:_?(?:aligned|bytes|array))?$|(?:str|mem)n?dup$)");

/// Says which test reached a bug, not which bug it is.
bool isEntry(const Symbol& symbol) {
  return symbol.name == "main" || symbol.lastPart() == "TestBody";
}

}  // namespace

std::string FrameFilter::ignore(std::string_view pattern) {
  return ignored_.emplace_back(std::string(pattern)).error();
}

bool FrameFilter::isForeign(std::string_view function, std::string_view place) const {
  return kForeignFunction.in(function) || kForeignPlace.in(place) ||
         std::ranges::any_of(ignored_, [&](const Pattern& pattern) {
           return pattern.in(function) || (!place.empty() && pattern.in(place));
         });
}

void Stack::add(std::string_view function, std::string_view place) {
  if (own_.size() == kFramesKept) return;
  Symbol symbol = parseSymbol(function);
  if (symbol.name.empty()) return;
  if (symbol.name == "__restore_rt") return clear();
  if (!filter_->isForeign(symbol.name, place)) {
    own_.push_back({std::move(symbol), std::string(clipped(shortPlace(place), kLongestPlace))});
  } else if (foreign_.size() < kForeignKept) {
    foreign_.push_back(symbol.name);
  }
}

std::string Stack::top() const {
  if (hasOwnFrames()) return own_[0].symbol.name;
  return foreign_.empty() ? "code that has no symbols" : foreign_[0];
}

// Of a caller, only as much is kept as every compiler gives. g++'s sanitizers give no scope for a
// lambda or for a function that is local to its file, so the file stands in for it.
std::string Stack::keyOf(const Frame& frame, bool innermost) {
  const Symbol& symbol = frame.symbol;
  const std::string file = "@" + fileOf(frame.place) + " ";
  if (symbol.lastPart() == "TestBody") return "TestBody" + file;
  if (!innermost) return symbol.lambda ? "lambda" + file : std::string(symbol.lastPart()) + " ";
  return symbol.name + (symbol.local || !symbol.scoped() ? file : " ");
}

std::string Stack::key(std::size_t depth) const {
  std::string key;
  if (!hasOwnFrames()) {
    for (const std::string& name : foreign_) key += name + " ";
    return key;
  }
  key = keyOf(own_[0], true);
  if (own_[0].symbol.lambda && !own_[0].symbol.scoped()) ++depth;
  for (std::size_t i = 1; i < own_.size() && depth > 1 && !isEntry(own_[i].symbol); ++i) {
    if (own_[i].symbol.name == own_[i - 1].symbol.name) continue;
    key += keyOf(own_[i], false);
    --depth;
  }
  return key;
}

std::string Stack::allocationKey() const {
  const auto user = std::ranges::find_if(
      own_, [](const Frame& frame) { return !kAllocator.in(frame.symbol.name); });
  return key(user - own_.begin() + 1);
}

std::string Stack::recursionKey() const {
  std::map<std::string, int> times;
  for (const Frame& frame : own_) ++times[keyOf(frame, false)];
  std::string cycle;
  for (const auto& [name, count] : times) {
    if (count > 2) cycle += name;
  }
  return cycle.empty() ? key(2) : cycle;
}

void Stack::describe(Sighting& sighting, std::string_view what, std::string_view key) const {
  Failure& failure = sighting.failure;
  failure.title = std::string(what) + " in " + top();
  for (const Frame& frame : own_) {
    if (failure.frames.size() == kFramesShown) break;
    if (failure.frames.empty() || failure.frames.back() != frame.symbol.name) {
      failure.frames.push_back(frame.symbol.name);
    }
  }
  if (hasOwnFrames() && own_[0].place.find(':') != std::string::npos) {
    failure.location = own_[0].place;
  }
  sighting.key += key;
  // With no code of the program's to go by, the test is the best sign of which bug it is.
  if (!hasOwnFrames() || own_[0].symbol.lastPart() == "TestBody") {
    sighting.key += sighting.test.empty() ? top() : withoutParameters(sighting.test);
  }
}

void describeSignal(Sighting& sighting, std::string_view signal, const Stack& stack) {
  const std::string name = signal.empty() ? "fatal signal" : "SIG" + std::string(signal);
  if (signal == "TERM" || signal == "INT" || signal == "QUIT" || signal == "ALRM") {
    // It was stopped from outside, and its stack is wherever it happened to wait.
    stack.describe(sighting, "stopped by " + name, "");
    sighting.failure.kind = "hang";
    sighting.key = withoutParameters(sighting.test);
    sighting.rank = Rank::kBare;
    sighting.transient = true;
    return;
  }
  sighting.failure.kind = signal == "ABRT" ? "abort" : "crash";
  if (signal == "FPE") sighting.key = name;
  stack.describe(sighting, name, stack.key(2));
}

}  // namespace moonquake::reports
