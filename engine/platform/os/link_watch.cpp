#include "engine/platform/os/link_watch.h"

#include <linux/rtnetlink.h>
#include <net/if.h>
#include <netlink/msg.h>
#include <netlink/netlink.h>

#include <map>
#include <utility>

namespace moonquake {
namespace {

class NetlinkLinkWatch final : public Watch {
 public:
  explicit NetlinkLinkWatch(Closure handler) : handler_(std::move(handler)) {}

  bool start(Executor& executor) {
    nl_sock* socket = socket_.get();
    if (socket == nullptr) return false;
    nl_socket_disable_seq_check(socket);
    nl_socket_modify_cb(socket, NL_CB_VALID, NL_CB_CUSTOM, onMessage, this);
    if (nl_connect(socket, NETLINK_ROUTE) < 0 ||
        nl_socket_add_membership(socket, RTNLGRP_LINK) < 0 ||
        nl_socket_set_nonblocking(socket) < 0) {
      return false;
    }
    watch_ = executor.watchReadable(nl_socket_get_fd(socket), [this] { read(); });
    return true;
  }

 private:
  static int onMessage(nl_msg* message, void* self) {
    nlmsghdr* header = nlmsg_hdr(message);
    if (nlmsg_valid_hdr(header, sizeof(ifinfomsg)) != 0) {
      static_cast<NetlinkLinkWatch*>(self)->recordLinkState(
          header->nlmsg_type, *static_cast<const ifinfomsg*>(nlmsg_data(header)));
    }
    return NL_OK;
  }

  void recordLinkState(int type, const ifinfomsg& link) {
    const bool running = type == RTM_NEWLINK && (link.ifi_flags & IFF_RUNNING) != 0;
    const auto [known, is_new] = running_.try_emplace(link.ifi_index, running);
    changed_ |= std::exchange(known->second, running) != running || is_new;
    if (type == RTM_DELLINK) running_.erase(known);
  }

  void read() {
    for (int result = 0; result >= 0 || result == -NLE_NOMEM;) {
      result = nl_recvmsgs_default(socket_.get());
      // The kernel has dropped messages, so the recorded state of any link may be wrong.
      if (result == -NLE_NOMEM) {
        running_.clear();
        changed_ = true;
      }
    }
    const Closure handler = handler_;  // The handler may destroy this watch.
    if (std::exchange(changed_, false)) handler();
  }

  Closure handler_;
  std::unique_ptr<nl_sock, void (*)(nl_sock*)> socket_{nl_socket_alloc(), nl_socket_free};
  std::map<int, bool> running_;  ///< Keyed by interface index.
  bool changed_ = false;
  std::unique_ptr<Watch> watch_;
};

}  // namespace

std::unique_ptr<Watch> watchLinks(Executor& executor, Closure handler) {
  auto watch = std::make_unique<NetlinkLinkWatch>(std::move(handler));
  if (!watch->start(executor)) return nullptr;
  return watch;
}

}  // namespace moonquake
