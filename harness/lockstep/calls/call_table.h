// What the scheduler does with each system call. One that is not in the table is unsupported.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <type_traits>
#include <utility>

#include "harness/lockstep/scheduler/machine.h"

namespace moonquake::lockstep {

/// A handler returns this if a signal interrupted it and SA_RESTART applies to the call.
inline constexpr long kRestartAfterSignal = -512;

/// Whether a call takes time, is a switch point and feeds the hash. Those that a program makes more
/// or less often with the state of its heap and caches, such as mmap and openat, must not.
enum class Observed : std::uint8_t { kNo, kYes, kOnEmulatedFile };

std::string_view nameOfCall(long number);

/// Each system call has two switch points, whose sites are below any address of code.
inline std::uintptr_t siteBefore(const Call& call) { return 2 * call.number + 1; }
inline std::uintptr_t siteAfter(const Call& call) { return 2 * call.number + 2; }

/// Makes the current call on the real kernel, with its arguments as they now are.
long passThrough();
/// Makes the current call an observed one, and lets other threads run first.
void observeCall();

class CallTable {
 public:
  struct Entry {
    long (*handler)(const Call&) = nullptr;
    Observed observed = Observed::kNo;
  };

  /// `Handler` takes the call's arguments, and returns its result or a negated errno.
  template <auto Handler>
  void add(long number, Observed observed = Observed::kNo) {
    entries_[number] = {[](const Call& call) { return invoke(Handler, call); }, observed};
  }
  template <auto Handler>
  void add(std::initializer_list<long> numbers, Observed observed = Observed::kNo) {
    for (const long number : numbers) add<Handler>(number, observed);
  }
  /// The calls give `Result`, and do nothing.
  template <long Result>
  void addConstant(std::initializer_list<long> numbers) {
    for (const long number : numbers) entries_[number] = {[](const Call&) { return Result; }};
  }

  Entry find(unsigned long number) const {
    return number < entries_.size() ? entries_[number] : Entry{};
  }

 private:
  template <typename T>
  static T argument(long word) {
    if constexpr (std::is_pointer_v<T>) {
      return reinterpret_cast<T>(word);
    } else {
      return static_cast<T>(word);
    }
  }

  template <typename... Args>
  static long invoke(long (*handler)(Args...), const Call& call) {
    return [&]<std::size_t... I>(std::index_sequence<I...>) {
      return handler(argument<Args>(call.args[I])...);
    }(std::index_sequence_for<Args...>());
  }

  std::array<Entry, 512> entries_{};
};

/// Each is defined in the file of that name.
void addClockCalls(CallTable& table);
void addPosixTimerCalls(CallTable& table);
void addTracerCalls(CallTable& table);
void addFutexCalls(CallTable& table);
void addSignalCalls(CallTable& table);
void addCloneCalls(CallTable& table);
void addExecCalls(CallTable& table);
void addProcessCalls(CallTable& table);
void addMemoryCalls(CallTable& table);
void addSystemVCalls(CallTable& table);
void addHostCalls(CallTable& table);
void addPathCalls(CallTable& table);
void addDescriptorCalls(CallTable& table);
void addReadWriteCalls(CallTable& table);
void addEventFileCalls(CallTable& table);
void addPollCalls(CallTable& table);
void addSocketCalls(CallTable& table);
void addSocketOptionCalls(CallTable& table);

}  // namespace moonquake::lockstep
