#pragma once

#include <map>
#include <memory>
#include <string>

#include "engine/transports/common/control_service.h"
#include "engine/transports/file/io_ring.h"
#include "engine/transports/file/open_file.h"

namespace moonquake::file {

/// Opens files through the ring, so that a file system that hangs costs a deadline and no thread of
/// ours. Belongs to the network executor.
class Opener {
 public:
  Opener(const Runtime& runtime, Ring& ring) : runtime_(runtime), ring_(ring) {}

  /// `done` runs once, perhaps before this returns. Unless `root` is empty, the path must start
  /// with it, and may not leave that folder by `..` or a symbolic link.
  void open(const std::string& path, const std::string& root, TimePoint deadline,
            OpenFileCallback done);
  /// Takes up those that waited for room in the ring.
  void advance();
  void failAll(const Status& why);

 private:
  enum class Step : std::uint8_t { kLook, kOpenRoot, kOpenToWrite, kOpenToRead, kWait };
  struct Opening {
    std::string path;
    OpenFileCallback done;
    std::unique_ptr<Timer> timer;
    Step step = Step::kLook;
    std::string root{};
    std::string below_root{};  ///< The rest of the path.
    std::shared_ptr<const os::Descriptor> root_folder{};
  };

  void start(std::uint64_t number, Opening& opening);
  void onRootOpened(std::uint64_t number, int result);
  void onOpened(std::uint64_t number, int result, bool writable);
  void proceed(std::uint64_t number, Step step);
  void finish(std::uint64_t number, const Status& status,
              const std::shared_ptr<const OpenFile>& file = nullptr);

  const Runtime& runtime_;
  Ring& ring_;
  std::map<std::uint64_t, Opening> openings_;
  std::uint64_t begun_ = 0;
};

}  // namespace moonquake::file
