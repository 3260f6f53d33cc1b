// An engine's NICs and topology as text. The JSON has the keys that Mooncake's has.
#pragma once

#include <moonquake/links.h>

#include <span>
#include <string>

namespace moonquake::bindings {

/// For each location, a list of its nearest NICs and a list of the others.
std::string topologyAsJson(const TopologyReport& topology);

std::string linksAsJson(std::span<const NicReport> nics, const TopologyReport& topology);
std::string linksAsText(std::span<const NicReport> nics, const TopologyReport& topology);

}  // namespace moonquake::bindings
