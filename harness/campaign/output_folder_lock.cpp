#include "harness/campaign/output_folder_lock.h"

#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>
#include <stdexcept>
#include <thread>

#include "engine/util/text/strings.h"

namespace moonquake::campaign {

OutputFolderLock::OutputFolderLock(const std::string& folder)
    : folder_(harness::checkFd(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC),
                               "the folder " + text::quote(folder))) {
  // Retry for a second, since the children of a killed campaign hold its lock until they die too.
  // On a file system without flock, the folder is left unprotected.
  for (int tries = 100; flock(folder_.fd(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;) {
    if (--tries == 0) {
      throw std::runtime_error("another campaign is writing to " + text::quote(folder) +
                               "; give each its own --out");
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

OutputFolderLock::~OutputFolderLock() { flock(folder_.fd(), LOCK_UN); }

}  // namespace moonquake::campaign
