#include "bindings/common/writable_mappings.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <string>

#include "engine/util/text/text_file.h"

namespace moonquake::bindings {
namespace {

constexpr const char* kMapsPath = "/proc/self/maps";

/// The argument of the kernel's PROCMAP_QUERY, which older headers lack.
struct MappingQuery {
  static constexpr std::uint64_t kReadableAndWritable = 3;

  std::uint64_t size = sizeof(MappingQuery);
  std::uint64_t required_flags = kReadableAndWritable;
  std::uint64_t address = 0;
  std::uint64_t start = 0;
  std::uint64_t end = 0;
  std::array<std::uint64_t, 8> unused{};
};

/// Returns the end of the writable mapping that holds `address`, or 0 if the kernel finds none.
std::uint64_t endOfWritableMapping(const FileDescriptor& maps, std::uint64_t address) {
  MappingQuery query{.address = address};
  return ioctl(maps.fd(), _IOWR('f', 17, MappingQuery), &query) == 0 ? query.end : 0;
}

}  // namespace

Status WritableMappings::open() {
  queried_file_ = FileDescriptor(::open(kMapsPath, O_RDONLY | O_CLOEXEC));
  // This object is writable, so only a kernel without the query denies that.
  if (endOfWritableMapping(queried_file_, reinterpret_cast<std::uint64_t>(this)) != 0) return {};
  queried_file_ = {};
  return read();
}

Status WritableMappings::read() {
  constexpr std::size_t kMaxFileBytes = std::size_t{1} << 30;
  std::string list;
  if (Status status = text::readBytes(kMapsPath, kMaxFileBytes, list); !status.ok()) {
    return status.withContext(kMapsPath);
  }
  // Each line starts like "7f20c0000000-7f20c0021000 rw-p".
  for (std::string_view rest = list; !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    if (line.substr(line.find(' ') + 1, 2) != "rw") continue;
    std::uint64_t start = 0;
    std::uint64_t end = 0;
    std::from_chars(line.begin(), line.end(), start, 16);
    std::from_chars(line.begin() + line.find('-') + 1, line.end(), end, 16);

    // Lines overlap if another thread changed a mapping while they were read.
    while (!writable_.empty() && writable_.back().end() >= start) {
      start = std::min(start, writable_.back().base);
      end = std::max(end, writable_.back().end());
      writable_.pop_back();
    }
    writable_.push_back({start, end - start});
  }
  return {};
}

bool WritableMappings::contains(const AddressRange& range) const {
  if (queried_file_) {
    std::uint64_t checked = range.base;
    do {
      checked = endOfWritableMapping(queried_file_, checked);
    } while (checked != 0 && checked < range.end());
    return checked != 0;
  }
  const auto after = std::ranges::upper_bound(writable_, range.base, {}, &AddressRange::base);
  return after != writable_.begin() && std::prev(after)->contains(range);
}

}  // namespace moonquake::bindings
