#pragma once

#include <dirent.h>

#include <cctype>
#include <cstdlib>
#include <memory>
#include <string>
#include <vector>

namespace moonquake::harness {

/// The entries of a folder in /proc that are numbers: descriptors, threads or processes.
inline std::vector<int> numbersIn(const std::string& path) {
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir(path.c_str()), closedir);
  std::vector<int> numbers;
  while (const dirent* entry = folder ? readdir(folder.get()) : nullptr) {
    if (std::isdigit(entry->d_name[0]) != 0) numbers.push_back(std::atoi(entry->d_name));
  }
  return numbers;
}

}  // namespace moonquake::harness
