#pragma once

#include <string>

namespace moonquake::reports {

/// Serializes an nlohmann value, on one line unless it has an `indent`. Invalid UTF-8, which logs
/// and file names may hold, is replaced; the library's default is to throw.
template <typename Json>
std::string dumpJson(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace moonquake::reports
