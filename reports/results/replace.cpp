#include "reports/results/replace.h"

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>

#include "reports/results/json.h"

namespace moonquake::reports {

void replaceFile(const std::string& path, std::string_view text) {
  const std::string draft = path + "." + std::to_string(getpid()) + ".tmp";
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(draft.c_str(), "wbe"),
                                                             std::fclose);
  if (file && std::fwrite(text.data(), 1, text.size(), file.get()) == text.size() &&
      std::fflush(file.get()) == 0 && fsync(fileno(file.get())) == 0 &&
      std::rename(draft.c_str(), path.c_str()) == 0) {
    return;
  }
  const std::string cause = std::strerror(errno);
  std::remove(draft.c_str());
  throw ResultsError("cannot write " + path + ": " + cause);
}

}  // namespace moonquake::reports
