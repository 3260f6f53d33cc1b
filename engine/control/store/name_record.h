// What a store holds under an engine's name.
#pragma once

#include <moonquake/env.h>

#include <cstdint>
#include <string>

namespace moonquake::store {

struct Record {
  std::string address;  ///< "host:port"
  std::uint64_t incarnation = 0;
};

std::string keyOf(const std::string& name);
std::string encodeRecord(const Record& record);
/// kNotImplemented for a record of a later release.
Status decodeRecord(const std::string& text, Record& record);

}  // namespace moonquake::store
