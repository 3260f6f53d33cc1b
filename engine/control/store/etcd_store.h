#pragma once

#include "engine/control/store/metadata_store.h"
#include "engine/control/store/server_url.h"

namespace moonquake::store {

std::unique_ptr<Store> makeEtcdStore(const Context& context, const std::vector<Server>& servers);

}  // namespace moonquake::store
