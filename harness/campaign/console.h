// Safe printing to the user's terminal.
#pragma once

#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>

namespace moonquake::campaign {

/// Escapes control characters other than newline and tab, so that a name or a log line cannot send
/// commands to the terminal.
std::string printable(std::string_view text);

/// Writes and flushes `printable(text)`. A closed stream is not an error.
void print(std::FILE* stream, std::string_view text);
/// Throws std::system_error if something printed to standard output was lost, as on a full disk.
void checkOutput();

}  // namespace moonquake::campaign
