#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace moonquake::reports {

/// Such entries belong to editors, file managers and version control.
bool isHidden(const std::filesystem::path& path);

/// Returns everything under `folder` that is not itself a folder, at any depth, sorted. An entry
/// for which `skip` is true is left out with all that it holds. Throws
/// std::filesystem::filesystem_error if a folder cannot be read.
std::vector<std::string> filesUnder(
    const std::string& folder,
    const std::function<bool(const std::filesystem::path&)>& skip = isHidden);

}  // namespace moonquake::reports
