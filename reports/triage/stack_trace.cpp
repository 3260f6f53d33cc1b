#include "reports/triage/stack_trace.h"

#include <algorithm>
#include <map>

#include "reports/triage/log_text.h"

namespace moonquake::reports {
namespace {

constexpr std::size_t kMaxFramesKept = 40;
constexpr std::size_t kMaxFramesShown = 12;
constexpr std::size_t kMaxExternalFrames = 3;
constexpr std::size_t kMaxLocationBytes = 200;

const Regex kExternalFunction(
    R"(^(?:std|testing|google|absl|folly|boost|asio|fmt|spdlog|pybind11|Catch|doctest)::)"
    R"(|^(?:_[_A-Z]|_dl_|_IO_|_int_|_?Py[A-Z_]|pthread_|operator (?:new|delete)))"
    R"(|^(?:_start|start_thread|clone3?|raise|gsignal|killpg|abort|exit|syscall|RUN_ALL_TESTS)"
    R"(|(?:m|c|re|v|aligned_)alloc|c?free|(?:posix_)?memalign|malloc_printerr|execute_native_thread_routine)"
    R"(|mem(?:cpy|move|set|cmp|chr)|bcmp|strn?(?:len|cpy|cat|cmp|dup)|strr?chr|v?[fs]?n?printf)$)"
    R"(|(?i:(?:signal|failure|crash)_?handler)$|^ucs_(?:handle_error|error_|debug_|fatal_))");

const Regex kExternalLocation(
    R"(^/usr/(?:include|lib/gcc)/|/include/c\+\+/|libsanitizer/|compiler-rt/|/libstdc\+\+-v3/)"
    R"(|^[./]*(?:sysdeps|nptl|csu|stdlib|malloc|assert|libio)/|/glibc-|/googletest/)"
    R"(|harness/lockstep/(?:scheduler|calls|files|runtime)/)"
    R"(|(?:^|/)(?:lib(?:c|m|pthread|dl|stdc\+\+|c\+\+(?:abi)?|gcc_s|[almt]san|ubsan)[-.\d]*\.so)"
    R"(|ld-linux|libclang_rt|vgpreload_|vg_replace_))"
    // Valgrind prints no folder, and no namespace for inlined functions.
    R"(|^(?:stl_\w+|std_\w+|new_allocator|alloc_traits|allocator|basic_string|unique_ptr)"
    R"(|shared_ptr\w*|invoke|hashtable\w*)\.h:|^\w+\.tcc:)");

const Regex kAllocator(R"((?i)alloc(?:ate)?(?:_?(?:aligned|bytes|array))?$|(?:str|mem)n?dup$)");

/// An entry point shows which test reached a bug, but not which bug it is.
bool isEntryPoint(const FunctionSymbol& symbol) {
  return symbol.name == "main" || symbol.unqualifiedName() == "TestBody";
}

}  // namespace

std::string StackFrameFilter::ignore(std::string_view pattern) {
  return ignored_.emplace_back(std::string(pattern)).error();
}

bool StackFrameFilter::isExternal(std::string_view function, std::string_view location) const {
  return kExternalFunction.foundIn(function) || kExternalLocation.foundIn(location) ||
         std::ranges::any_of(ignored_, [&](const Regex& pattern) {
           return pattern.foundIn(function) || (!location.empty() && pattern.foundIn(location));
         });
}

void StackTrace::add(std::string_view function, std::string_view location) {
  if (own_frames_.size() == kMaxFramesKept) return;
  FunctionSymbol symbol = parseSymbol(function);
  if (symbol.name.empty()) return;
  if (symbol.name == "__restore_rt") return clear();
  if (!filter_->isExternal(symbol.name, location)) {
    own_frames_.push_back(
        {std::move(symbol), std::string(truncateUtf8(shortLocation(location), kMaxLocationBytes))});
  } else if (external_.size() < kMaxExternalFrames) {
    external_.push_back(symbol.name);
  }
}

std::string StackTrace::topFunction() const {
  if (hasOwnFrames()) return own_frames_[0].symbol.name;
  return external_.empty() ? "code that has no symbols" : external_[0];
}

// For a caller, the key keeps only what every compiler prints. g++'s sanitizers print no scope for
// a lambda or a file-local function, so the file name is used instead.
std::string StackTrace::keyOf(const Frame& frame, bool innermost) {
  const FunctionSymbol& symbol = frame.symbol;
  const std::string file = "@" + fileNameOf(frame.location) + " ";
  if (symbol.unqualifiedName() == "TestBody") return "TestBody" + file;
  if (!innermost)
    return symbol.is_lambda ? "lambda" + file : std::string(symbol.unqualifiedName()) + " ";
  return symbol.name + (symbol.is_local || !symbol.isQualified() ? file : " ");
}

std::string StackTrace::key(std::size_t depth) const {
  std::string key;
  if (!hasOwnFrames()) {
    for (const std::string& name : external_) key += name + " ";
    return key;
  }
  key = keyOf(own_frames_[0], true);
  if (own_frames_[0].symbol.is_lambda && !own_frames_[0].symbol.isQualified()) ++depth;
  for (std::size_t i = 1;
       i < own_frames_.size() && depth > 1 && !isEntryPoint(own_frames_[i].symbol); ++i) {
    if (own_frames_[i].symbol.name == own_frames_[i - 1].symbol.name) continue;
    key += keyOf(own_frames_[i], false);
    --depth;
  }
  return key;
}

std::string StackTrace::allocationKey() const {
  const auto first_caller = std::ranges::find_if(
      own_frames_, [](const Frame& frame) { return !kAllocator.foundIn(frame.symbol.name); });
  return key(first_caller - own_frames_.begin() + 1);
}

std::string StackTrace::recursionKey() const {
  std::map<std::string, int> counts;
  for (const Frame& frame : own_frames_) ++counts[keyOf(frame, false)];
  std::string cycle;
  for (const auto& [name, count] : counts) {
    if (count > 2) cycle += name;
  }
  return cycle.empty() ? key(2) : cycle;
}

void StackTrace::describe(FailureSighting& sighting, std::string_view what,
                          std::string_view key) const {
  Failure& failure = sighting.failure;
  failure.title = std::string(what) + " in " + topFunction();
  for (const Frame& frame : own_frames_) {
    if (failure.frames.size() == kMaxFramesShown) break;
    if (failure.frames.empty() || failure.frames.back() != frame.symbol.name) {
      failure.frames.push_back(frame.symbol.name);
    }
  }
  if (hasOwnFrames() && own_frames_[0].location.find(':') != std::string::npos) {
    failure.location = own_frames_[0].location;
  }
  sighting.key += key;
  // With none of the program's code in the stack, the test is the best sign of which bug it is.
  if (!hasOwnFrames() || own_frames_[0].symbol.unqualifiedName() == "TestBody") {
    sighting.key += sighting.test.empty() ? topFunction() : withoutParameters(sighting.test);
  }
}

void describeSignal(FailureSighting& sighting, std::string_view signal, const StackTrace& stack) {
  const std::string name = signal.empty() ? "fatal signal" : "SIG" + std::string(signal);
  if (signal == "TERM" || signal == "INT" || signal == "QUIT" || signal == "ALRM") {
    // The process was stopped from outside, so its stack shows only where it happened to wait.
    stack.describe(sighting, "stopped by " + name, "");
    sighting.failure.kind = "hang";
    sighting.key = withoutParameters(sighting.test);
    sighting.rank = SightingRank::kNoDetail;
    sighting.transient = true;
    return;
  }
  sighting.failure.kind = signal == "ABRT" ? "abort" : "crash";
  if (signal == "FPE") sighting.key = name;
  stack.describe(sighting, name, stack.key(2));
}

}  // namespace moonquake::reports
