// Reads a YAML file of any of the project's formats, and gathers all of its errors.
#pragma once

#include <moonquake/status.h>

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/util/yaml/document.h"
#include "engine/util/yaml/error_list.h"

namespace moonquake::yaml {

/// Every format is a map of keys, one of which is `version`.
struct FileFormat {
  std::uint64_t version = 1;  ///< A file with a newer version is refused unread.
  /// Tells the user what to write, if the file is not a map.
  std::string_view expected{};
  bool may_be_empty = false;
};

/// Reads the keys of a file. `root` is a map, or null for an empty file.
using RootReader = std::function<void(Item& root, ErrorList& errors)>;

/// Decodes and parses the file, and calls `read` if it fits the format. Returns all the errors, as
/// `ErrorList::collect` does. What `read` produced is valid only if there are none. If the file
/// mentions a token or a password, no error quotes any part of it.
std::vector<std::string> readFile(const std::string& path, const FileFormat& format,
                                  const RootReader& read,
                                  std::span<const std::string> external_sources = {});

/// Works like `readFile` on a file's bytes. The errors call the file `name`.
std::vector<std::string> readFileBytes(std::string_view bytes, const std::string& name,
                                       const FileFormat& format, const RootReader& read,
                                       std::span<const std::string> external_sources = {});

/// Returns OK if there are no errors, and otherwise a status with one line for each.
Status statusOf(std::span<const std::string> errors);

}  // namespace moonquake::yaml
