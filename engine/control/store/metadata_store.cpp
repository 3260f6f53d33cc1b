#include "engine/control/store/metadata_store.h"

#include "engine/control/store/etcd_store.h"
#include "engine/control/store/http_store.h"
#include "engine/control/store/redis_store.h"

namespace moonquake::store {

Status makeStore(const StoreContext& context, std::unique_ptr<MetadataStore>& store) {
  const StoreSettings& settings = context.settings.store;
  if (settings.type == StoreType::kNone) return {};
  std::vector<ServerUrl> servers;
  if (Status status = parseServers(settings, servers); !status.ok()) {
    return status.withContext("metadata_servers");
  }
  if (settings.type == StoreType::kEtcd) store = makeEtcdStore(context, servers);
  if (settings.type == StoreType::kRedis) store = makeRedisStore(context, servers.front());
  if (settings.type == StoreType::kHttp) store = makeHttpStore(context, servers.front());
  return {};
}

}  // namespace moonquake::store
