// A node's served slots, while they lie outside the harness's own memory: in what its engine has
// allocated, or in a file. The workload goes on knowing them by their address at `home`, where
// their bytes are put back afterwards. Failures of the system throw std::system_error.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "harness/process/checked_fd.h"

namespace moonquake::live {

class Annex {
 public:
  Annex() = default;
  ~Annex();
  Annex(const Annex&) = delete;
  Annex& operator=(const Annex&) = delete;

  /// Moves them to what that process has mapped at `address` now. It is looked up once, so the
  /// checkers see it if the engine puts other pages there.
  void follow(std::span<std::byte> home, pid_t process, std::uint64_t address);
  /// Moves them to a new file.
  void publish(std::span<std::byte> home, const std::string& path);
  /// Removes the file, if there is one, and then moves them home. Harmless if they are there.
  void vacate();

  /// Where the byte that is known by that address lies now.
  template <typename Byte>
  Byte* find(Byte* at) const {
    const std::uintptr_t offset =
        reinterpret_cast<std::uintptr_t>(at) - reinterpret_cast<std::uintptr_t>(home_.data());
    return offset < home_.size() ? view_ + offset : at;
  }
  template <typename Byte>
  std::span<Byte> find(std::span<Byte> memory) const {
    return {find(memory.data()), memory.size()};
  }

 private:
  void view(std::span<std::byte> home, const harness::Descriptor& file);
  void removeFile();

  std::span<std::byte> home_;  ///< Empty while they are there.
  std::byte* view_ = nullptr;
  std::string path_;
};

}  // namespace moonquake::live
