#pragma once

#include "engine/store/servers.h"
#include "engine/store/store.h"

namespace moonquake::store {

std::unique_ptr<Store> makeEtcdStore(const Context& context, const std::vector<Server>& servers);

}  // namespace moonquake::store
