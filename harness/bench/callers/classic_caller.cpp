// Drives any library with Mooncake's classic C interface. It polls each task in turn without a
// pause, as Mooncake's own benchmark does.
#include <dlfcn.h>
#include <fmt/core.h>

#include <array>
#include <utility>
#include <vector>

#include "bindings/c/include/transfer_engine_c.h"
#include "harness/bench/callers/caller.h"

namespace moonquake::bench {
namespace {

/// The library stays loaded, since its threads may outlive its engine.
class ClassicLibrary {
  void* const library_;

  void* find(const char* name) const {
    void* const function = library_ == nullptr ? nullptr : dlsym(library_, name);
    if (function == nullptr) throw CaseFailed(dlerror());
    return function;
  }

 public:
  explicit ClassicLibrary(const std::string& path) : library_(dlopen(path.c_str(), RTLD_NOW)) {}

#define MOONQUAKE_FUNCTION(member, name) \
  decltype(&::name) const member = reinterpret_cast<decltype(&::name)>(find(#name))
  MOONQUAKE_FUNCTION(create, createTransferEngine);
  MOONQUAKE_FUNCTION(destroy, destroyTransferEngine);
  MOONQUAKE_FUNCTION(install, installTransport);
  MOONQUAKE_FUNCTION(get_name, getLocalIpAndPort);
  MOONQUAKE_FUNCTION(open, openSegment);
  MOONQUAKE_FUNCTION(register_memory, registerLocalMemory);
  MOONQUAKE_FUNCTION(unregister_memory, unregisterLocalMemory);
  MOONQUAKE_FUNCTION(allocate_batch, allocateBatchID);
  MOONQUAKE_FUNCTION(free_batch, freeBatchID);
  MOONQUAKE_FUNCTION(submit, submitTransfer);
  MOONQUAKE_FUNCTION(submit_and_notify, submitTransferWithNotify);
  MOONQUAKE_FUNCTION(get_status, getTransferStatus);
  MOONQUAKE_FUNCTION(get_notifications, getNotifsFromEngine);
  MOONQUAKE_FUNCTION(free_notifications, freeNotifsMsgBuf);
#undef MOONQUAKE_FUNCTION
};

void checkCall(bool succeeded, const char* function) {
  if (!succeeded) throw CaseFailed(fmt::format("{} failed", function));
}

class ClassicCaller final : public Caller {
 public:
  // Mooncake finds its NICs only by auto-discovery, which need not choose TCP.
  ClassicCaller(const std::string& library, bool tcp)
      : api_(library), engine_(api_.create("P2PHANDSHAKE", kCallerHost, kCallerHost, 0, !tcp)) {
    checkCall(engine_ != nullptr, "createTransferEngine");
    if (tcp) checkCall(api_.install(engine_, "tcp", nullptr) != nullptr, "installTransport");
  }
  ~ClassicCaller() override { api_.destroy(engine_); }

  std::string name() override {
    std::array<char, 256> name{};
    checkCall(api_.get_name(engine_, name.data(), name.size()) == 0, "getLocalIpAndPort");
    return name.data();
  }
  void registerMemory(void* address, std::size_t length) override {
    checkCall(api_.register_memory(engine_, address, length, "*", 1) == 0, "registerLocalMemory");
  }
  void unregisterMemory(void* address) override {
    checkCall(api_.unregister_memory(engine_, address) == 0, "unregisterLocalMemory");
  }
  std::uint64_t takeNotifications() override {
    int count = 0;
    if (notify_msg_t* list = api_.get_notifications(engine_, &count))
      api_.free_notifications(list, count);
    return count;
  }

  void open(const std::string& peer) override {
    segment_ = api_.open(engine_, peer.c_str());
    checkCall(segment_ >= 0, "openSegment");
  }

  Closure prepare(const BatchSpec& batch) override {
    const int opcode = batch.op == Request::WRITE ? OPCODE_WRITE : OPCODE_READ;
    std::vector<transfer_request_t> requests;
    for (const auto& [local, remote, length] : batch.pages)
      requests.push_back({opcode, local, segment_, remote, length});
    return [this, requests = std::move(requests), notifies = batch.notifies]() mutable {
      transfer(requests, notifies);
    };
  }

 private:
  void transfer(std::span<transfer_request_t> requests, bool notifies) {
    const batch_id_t batch = api_.allocate_batch(engine_, requests.size());
    checkCall(batch != INVALID_BATCH, "allocateBatchID");
    const notify_msg_t notification{notification_name_.data(), notification_text_.data()};
    checkCall((notifies ? api_.submit_and_notify(engine_, batch, requests.data(), requests.size(),
                                                 notification)
                        : api_.submit(engine_, batch, requests.data(), requests.size())) == 0,
              "submitTransfer");
    for (std::size_t task = 0; task < requests.size();) {
      transfer_status_t status;
      checkCall(api_.get_status(engine_, batch, task, &status) == 0, "getTransferStatus");
      if (status.status == STATUS_COMPLETED) {
        ++task;
      } else {
        checkCall(status.status == STATUS_WAITING || status.status == STATUS_PENDING, "a task");
      }
    }
    checkCall(api_.free_batch(engine_, batch) == 0, "freeBatchID");
  }

  const ClassicLibrary api_;
  const transfer_engine_t engine_;
  segment_id_t segment_ = LOCAL_SEGMENT;
  std::string notification_name_ = "bench";
  std::string notification_text_ = "done";
};

}  // namespace

std::unique_ptr<Caller> makeClassicCaller(const std::string& library, TransportChoice transport) {
  return std::make_unique<ClassicCaller>(library, transport == TransportChoice::kTcp);
}

}  // namespace moonquake::bench
