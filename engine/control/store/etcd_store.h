#pragma once

#include "engine/control/store/metadata_store.h"
#include "engine/control/store/server_url.h"

namespace moonquake::store {

std::unique_ptr<MetadataStore> makeEtcdStore(const StoreContext& context,
                                             const std::vector<ServerUrl>& servers);

}  // namespace moonquake::store
