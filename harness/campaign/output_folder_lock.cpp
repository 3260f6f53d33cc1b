#include "harness/campaign/output_folder_lock.h"

#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>
#include <stdexcept>
#include <thread>

#include "engine/util/text/strings.h"

namespace moonquake::cli {

FolderClaim::FolderClaim(const std::string& folder)
    : folder_(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC),
              "the folder " + text::quote(folder)) {
  // The children of a campaign that was killed hold its lock until they have died too. Where the
  // file system has no such locks, there is no guard.
  for (int tries = 100; flock(folder_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;) {
    if (--tries == 0) {
      throw std::runtime_error("another campaign is writing to " + text::quote(folder) +
                               "; give each its own --out");
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

FolderClaim::~FolderClaim() { flock(folder_.get(), LOCK_UN); }

}  // namespace moonquake::cli
