#pragma once

#include "engine/control/store/metadata_store.h"
#include "engine/control/store/server_url.h"

namespace moonquake::store {

/// For a server that answers GET, PUT and DELETE on `URL?key=KEY`, and can do no more.
std::unique_ptr<Store> makeHttpStore(const Context& context, const Server& server);

}  // namespace moonquake::store
