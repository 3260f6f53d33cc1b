#pragma once

#include <map>
#include <memory>
#include <string>

#include "engine/transports/common/control_service.h"
#include "engine/transports/file/io_ring.h"
#include "engine/transports/file/open_file.h"

namespace moonquake::file {

/// Opens files through io_uring, so that a hung file system causes a timeout and blocks none of our
/// threads. Belongs to the network executor.
class FileOpener {
 public:
  FileOpener(const EngineRuntime& runtime, IoRing& ring) : runtime_(runtime), ring_(ring) {}

  /// `done` runs once, possibly before this returns. Unless `root` is empty, the path must start
  /// with it, and may not leave that folder through `..` or a symbolic link.
  void open(const std::string& path, const std::string& root, TimePoint deadline,
            OpenFileCallback done);
  /// Resumes the opens that were waiting for room in the ring.
  void advance();
  void failAll(const Status& why);

 private:
  enum class Step : std::uint8_t { kStat, kOpenRoot, kOpenToWrite, kOpenToRead, kWait };
  struct PendingOpen {
    std::string path;
    OpenFileCallback done;
    std::unique_ptr<Timer> timer;
    Step step = Step::kStat;
    std::string root{};
    std::string below_root{};  ///< The part of the path that follows the root.
    std::shared_ptr<const FileDescriptor> root_folder{};
  };

  void start(std::uint64_t number, PendingOpen& pending);
  void onRootOpened(std::uint64_t number, int result);
  void onOpened(std::uint64_t number, int result, bool writable);
  void proceed(std::uint64_t number, Step step);
  void finish(std::uint64_t number, const Status& status,
              const std::shared_ptr<const OpenFile>& file = nullptr);

  const EngineRuntime& runtime_;
  IoRing& ring_;
  std::map<std::uint64_t, PendingOpen> pending_opens_;
  std::uint64_t last_number_ = 0;
};

}  // namespace moonquake::file
