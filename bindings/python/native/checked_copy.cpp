#include "bindings/python/native/checked_copy.h"

#include <fmt/core.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <string>

#include "engine/util/address_range.h"
#include "engine/util/text/errno_text.h"

namespace moonquake::bindings {
namespace {

Status copyByKernel(bool write, const Range& range, const char* bytes) {
  // One call moves at most 2 GiB, and stops short at the first page that it cannot use.
  for (std::uint64_t done = 0; done < range.length;) {
    const iovec ours{const_cast<char*>(bytes) + done, range.length - done};
    const iovec given{reinterpret_cast<void*>(range.base + done), range.length - done};
    const ssize_t copied =
        (write ? process_vm_writev : process_vm_readv)(getpid(), &ours, 1, &given, 1, 0);
    if (copied <= 0) {
      const int error = copied == 0 ? EFAULT : errno;
      const char* const verb = write ? "write" : "read";
      return Status::InvalidArgument(fmt::format("cannot {} {}: process_vm_{}v: {}", verb,
                                                 range.describe(), verb, errorText(error)));
    }
    done += copied;
  }
  return {};
}

}  // namespace

Status writeOwnMemory(std::uint64_t address, std::span<const char> bytes) {
  return copyByKernel(true, {address, bytes.size()}, bytes.data());
}

Status readOwnMemory(std::uint64_t address, std::span<char> bytes) {
  return copyByKernel(false, {address, bytes.size()}, bytes.data());
}

}  // namespace moonquake::bindings
