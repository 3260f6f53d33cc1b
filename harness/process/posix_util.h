// What more than one part of the harness asks of the C library.
#pragma once

#include <csignal>
#include <optional>
#include <string>
#include <vector>

namespace moonquake::harness {

/// For `exec`: a pointer to each word, and then null.
std::vector<char*> pointersTo(const std::vector<std::string>& words);
/// As a shell would find a program.
std::optional<std::string> findOnPath(const std::string& name);
std::string temporaryFolder();
/// The symbol itself, if it is not of C++.
std::string demangled(const char* symbol);

/// Raises the limit as far as this process may, and returns it.
std::size_t allowManyDescriptors();
/// SIGINT and SIGTERM. Call it before any thread starts, so that only a wait for them takes them.
sigset_t blockStopSignals();

}  // namespace moonquake::harness
