// The record that a metadata store holds under an engine's name.
#pragma once

#include <moonquake/env.h>

#include <cstdint>
#include <string>

namespace moonquake::store {

struct NameRecord {
  std::string address;  ///< It has the form "host:port".
  std::uint64_t incarnation = 0;
};

inline std::string keyOf(const std::string& name) { return "moonquake/segments/" + name; }

std::string encodeRecord(const NameRecord& record);
/// Returns kNotImplemented for a record that a later release wrote.
Status decodeRecord(const std::string& text, NameRecord& record);

}  // namespace moonquake::store
