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

Status copyByKernel(bool write, const AddressRange& range, const char* bytes) {
  // One call copies at most 2 GiB, and stops at the first page that it cannot access.
  for (std::uint64_t done = 0; done < range.length;) {
    const iovec local{const_cast<char*>(bytes) + done, range.length - done};
    const iovec remote{reinterpret_cast<void*>(range.base + done), range.length - done};
    const ssize_t copied =
        (write ? process_vm_writev : process_vm_readv)(getpid(), &local, 1, &remote, 1, 0);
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

Status checkedWrite(std::uint64_t address, std::span<const char> bytes) {
  return copyByKernel(true, {address, bytes.size()}, bytes.data());
}

Status checkedRead(std::uint64_t address, std::span<char> bytes) {
  return copyByKernel(false, {address, bytes.size()}, bytes.data());
}

}  // namespace moonquake::bindings
