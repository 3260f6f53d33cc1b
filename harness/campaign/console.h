// Text for a person at a terminal.
#pragma once

#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>

namespace moonquake::cli {

/// With control characters other than newline and tab spelled out, so that a name or a log cannot
/// steer the terminal.
std::string printable(std::string_view text);

/// Writes `printable(text)` at once. A closed stream is not an error.
void print(std::FILE* stream, std::string_view text);
/// Throws std::system_error if something printed to standard output was lost, as on a full disk.
void checkOutput();

}  // namespace moonquake::cli
