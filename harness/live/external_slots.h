// Holds a node's served slots while they lie outside the harness's own memory: in memory that its
// engine has allocated, or in a file. The workload still refers to them by their original
// addresses, to which their bytes are copied back afterwards. A failed system call throws
// std::system_error.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "harness/process/file_io.h"

namespace moonquake::live {

class ExternalSlots {
 public:
  ExternalSlots() = default;
  ~ExternalSlots();
  ExternalSlots(const ExternalSlots&) = delete;
  ExternalSlots& operator=(const ExternalSlots&) = delete;

  /// Moves the slots to the memory that process `pid` has mapped at `address`. The mapping is
  /// looked up only once, so the checkers notice if the engine later maps other pages there.
  void moveToEngineMemory(std::span<std::byte> original, pid_t pid, std::uint64_t address);
  /// Moves the slots to a new file.
  void moveToFile(std::span<std::byte> original, const std::string& path);
  /// Removes the file, if there is one, and then copies the slots back. It does nothing if they
  /// have not been moved.
  void moveBack();

  /// Translates an original address to where that byte lies now.
  template <typename Byte>
  Byte* resolve(Byte* address) const {
    const std::uintptr_t offset = reinterpret_cast<std::uintptr_t>(address) -
                                  reinterpret_cast<std::uintptr_t>(original_.data());
    return offset < original_.size() ? mapping_ + offset : address;
  }
  template <typename Byte>
  std::span<Byte> resolve(std::span<Byte> memory) const {
    return {resolve(memory.data()), memory.size()};
  }

 private:
  void mapAndCopy(std::span<std::byte> original, const FileDescriptor& file);
  void removeFile();

  std::span<std::byte> original_;  ///< It is empty while the slots have not been moved.
  std::byte* mapping_ = nullptr;
  std::string path_;
};

}  // namespace moonquake::live
