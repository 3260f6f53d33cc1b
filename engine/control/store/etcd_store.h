#pragma once

#include "engine/control/store/servers.h"
#include "engine/control/store/store.h"

namespace moonquake::store {

std::unique_ptr<Store> makeEtcdStore(const Context& context, const std::vector<Server>& servers);

}  // namespace moonquake::store
