#include "engine/control/store/metadata_store.h"

namespace moonquake::store {

Status makeStore(const StoreContext& context, std::unique_ptr<MetadataStore>& store) {
  const StoreType type = context.settings.store.type;
  if (type == StoreType::kEtcd) return makeEtcdStore(context, store);
  if (type == StoreType::kHttp) return makeHttpStore(context, store);
  if (type == StoreType::kRedis) return makeRedisStore(context, store);
  return {};
}

}  // namespace moonquake::store
