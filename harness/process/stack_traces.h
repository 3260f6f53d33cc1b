// Prints stack traces on standard error, in every build. Without a sanitizer they name only the
// functions that the program exports, and give offsets for addr2line.
#pragma once

#include <csignal>
#include <string_view>

namespace moonquake::harness {

/// A thread that receives this signal prints its name, its stack and kEndOfStack, and then
/// continues.
inline constexpr int kPrintStackSignal = SIGUSR2;
inline constexpr std::string_view kStackOfThread = "Stack of thread \"";
inline constexpr std::string_view kEndOfStack = "\n\n";
/// This text follows the name of a fatal signal, in the heading above its stack trace.
inline constexpr std::string_view kInThread = " in thread \"";

/// Installs a handler for kPrintStackSignal, and for the crash signals unless a sanitizer handles
/// them.
void printStacksOnSignals();

/// Prints what kPrintStackSignal does, for the lockstep scheduler, whose frames it leaves out.
void printOwnStack();

}  // namespace moonquake::harness
