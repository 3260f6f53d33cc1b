// Opens, reads and writes descriptors. A function that opens one throws std::system_error if that
// fails.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

#include "engine/util/file_descriptor.h"

namespace moonquake::harness {

/// Throws std::system_error for the current errno.
[[noreturn]] void throwErrno(const std::string& what);

/// Takes the result of a system call. If that is an error, the exception names the object as
/// `what`.
FileDescriptor checkFd(int fd, const std::string& what);
/// Creates or truncates a file, and opens it for writing.
FileDescriptor createFile(const std::string& path);
/// Creates a memfd that rejects writes past `capacity`. Unlike a pipe, it needs no reader while a
/// child writes to it.
FileDescriptor makeMemoryFile(std::size_t capacity);
std::pair<FileDescriptor, FileDescriptor> makeSocketPair();

/// Returns false, with errno set, unless all of `text` was written.
bool writeAll(const FileDescriptor& file, std::string_view text);
/// Returns what this process, and the processes that share the descriptor, have written from that
/// offset on.
std::string readWritten(const FileDescriptor& file, std::size_t from = 0);

}  // namespace moonquake::harness
