#include "harness/live/protocol/shared_log.h"

#include <cstring>

#include "harness/lockstep/lockstep.h"

namespace moonquake::live {

void SharedLog::append(harness::NodeIndex node, LogLevel level, std::string_view line) {
  const lockstep::Unobserved unobserved;
  const Header header{std::chrono::steady_clock::now(), node, level, line.size()};
  const std::span<std::byte> room = lines().subspan(used());
  if (room.size() < sizeof header + line.size()) return;
  std::memcpy(room.data(), &header, sizeof header);
  line.copy(reinterpret_cast<char*>(room.data() + sizeof header), line.size());
  used() += sizeof header + line.size();
}

void SharedLog::drain(const Reader& read) {
  const lockstep::Unobserved unobserved;
  for (std::span<std::byte> rest = lines().first(used()); !rest.empty();) {
    Header header;
    std::memcpy(&header, rest.data(), sizeof header);
    read(header, {reinterpret_cast<const char*>(rest.data() + sizeof header), header.size});
    rest = rest.subspan(sizeof header + header.size);
  }
  used() = 0;
}

}  // namespace moonquake::live
