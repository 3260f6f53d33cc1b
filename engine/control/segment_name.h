// A segment's name is its engine's control address: "host:port", or "[host]:port" for IPv6. With a
// metadata store, it can be any short text.
#pragma once

#include <moonquake/env.h>

#include <string>
#include <string_view>

namespace moonquake {

inline bool sameAddress(const Address& a, const Address& b) {
  return a.host == b.host && a.port == b.port;
}

std::string segmentName(const Address& address);
Status parseSegmentName(std::string_view name, Address& address);
/// Checks that the text is valid as an engine's name in a metadata store.
Status checkStoreName(std::string_view name);

}  // namespace moonquake
