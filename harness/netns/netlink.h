// Owners for libnl's objects, and its errors as exceptions.
#pragma once

#include <netlink/cache.h>
#include <netlink/errno.h>
#include <netlink/netlink.h>
#include <netlink/route/link.h>

#include <memory>
#include <new>
#include <string>

#include "harness/netns/namespace_network.h"

namespace moonquake::netns {

inline void check(int result, const std::string& what) {
  if (result < 0) throw Unavailable("cannot " + what + ": " + nl_geterror(result));
}

template <typename Object>
using Owned = std::unique_ptr<Object, void (*)(Object*)>;

template <typename Object>
Owned<Object> own(Object* object, void (*release)(Object*)) {
  if (object == nullptr) throw std::bad_alloc();
  return {object, release};
}

inline int indexOf(nl_sock* socket, const std::string& interface) {
  rtnl_link* link = nullptr;
  check(rtnl_link_get_kernel(socket, 0, interface.c_str(), &link), "find " + interface);
  return rtnl_link_get_ifindex(own(link, rtnl_link_put).get());
}

/// A request to change an interface. `edit` fills it in.
template <typename Edit>
void changeLink(nl_sock* socket, const std::string& interface, const Edit& edit) {
  const auto link = own(rtnl_link_alloc(), rtnl_link_put);
  const auto change = own(rtnl_link_alloc(), rtnl_link_put);
  rtnl_link_set_ifindex(link.get(), indexOf(socket, interface));
  edit(change.get());
  check(rtnl_link_change(socket, link.get(), change.get(), 0), "configure " + interface);
}

}  // namespace moonquake::netns
