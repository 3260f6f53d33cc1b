// Loads a library that has Mooncake's classic C interface into this process, for good.
//
// The library's own symbols win over this program's, since both may hold a copy of Asio or spdlog.
// Only its calls of libibverbs are turned to this program, and those that the caller names.
#pragma once

#include <moonquake/status.h>

#include <map>
#include <string>

#include "bindings/c/include/transfer_engine_c.h"

namespace moonquake::live {

template <typename Function>
struct Symbol {
  const char* name;
  Function* address = nullptr;
};

/// The functions that a run calls.
struct Classic {
  Symbol<decltype(createTransferEngine)> create{"createTransferEngine"};
  Symbol<decltype(destroyTransferEngine)> destroy{"destroyTransferEngine"};
  Symbol<decltype(getLocalIpAndPort)> get_name{"getLocalIpAndPort"};
  Symbol<decltype(installTransport)> install{"installTransport"};
  Symbol<decltype(openSegment)> open{"openSegment"};
  Symbol<decltype(closeSegment)> close{"closeSegment"};
  Symbol<decltype(registerLocalMemory)> register_memory{"registerLocalMemory"};
  Symbol<decltype(unregisterLocalMemory)> unregister_memory{"unregisterLocalMemory"};
  Symbol<decltype(allocateBatchID)> allocate_batch{"allocateBatchID"};
  Symbol<decltype(freeBatchID)> free_batch{"freeBatchID"};
  Symbol<decltype(submitTransfer)> submit{"submitTransfer"};
  Symbol<decltype(getTransferStatus)> get_status{"getTransferStatus"};
  // Only if a flow notifies.
  Symbol<decltype(submitTransferWithNotify)> submit_and_notify{"submitTransferWithNotify"};
  Symbol<decltype(getNotifsFromEngine)> get_notifications{"getNotifsFromEngine"};
  Symbol<decltype(freeNotifsMsgBuf)> free_notifications{"freeNotifsMsgBuf"};
};

/// Functions that the library, and those that it brings in, are to call in place of the named ones.
using Substitutes = std::map<std::string, void*, std::less<>>;

/// The error's message names the library, and says what is wrong with it.
Status loadLibrary(const std::string& path, bool notifies, const Substitutes& substitutes,
                   Classic& classic);

}  // namespace moonquake::live
