// A segment's name is its engine's control address: "host:port", or "[host]:port" for IPv6.
#pragma once

#include <moonquake/env.h>

#include <string>
#include <string_view>

namespace moonquake {

std::string segmentName(const Address& address);
Status parseSegmentName(std::string_view name, Address& address);

}  // namespace moonquake
