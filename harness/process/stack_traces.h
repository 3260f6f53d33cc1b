// Stacks on standard error, in every build. Without a sanitizer they name only the functions that
// the program exports, and give the offsets for addr2line.
#pragma once

#include <csignal>
#include <string_view>

namespace moonquake::harness {

/// A thread that gets it prints its name and its stack, then kEndOfStack, and goes on.
inline constexpr int kPrintStackSignal = SIGUSR2;
inline constexpr std::string_view kEndOfStack = "\n\n";
/// What follows the name of a fatal signal, above its stack.
inline constexpr std::string_view kInThread = " in thread \"";

/// Handles that signal and, unless a sanitizer does, those of a crash.
void printStacksOnSignals();

}  // namespace moonquake::harness
