// Replaces the Redis store in a build without MOONQUAKE_REDIS.
#include "engine/control/store/metadata_store.h"

namespace moonquake::store {

Status makeRedisStore(const StoreContext&, std::unique_ptr<MetadataStore>&) {
  return Status::NotImplemented(
      "metadata_type: this build has no Redis store; rebuild with -DMOONQUAKE_REDIS=ON");
}

}  // namespace moonquake::store
