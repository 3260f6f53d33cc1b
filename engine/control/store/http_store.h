#pragma once

#include "engine/control/store/metadata_store.h"
#include "engine/control/store/server_url.h"

namespace moonquake::store {

/// Makes a client for a server that supports only GET, PUT and DELETE on `URL?key=KEY`.
std::unique_ptr<MetadataStore> makeHttpStore(const StoreContext& context, const ServerUrl& server);

}  // namespace moonquake::store
