// Replaces the etcd and HTTP stores in a build without MOONQUAKE_ETCD_HTTP.
#include "engine/control/store/metadata_store.h"

namespace moonquake::store {

Status makeEtcdStore(const StoreContext&, std::unique_ptr<MetadataStore>&) {
  return Status::NotImplemented(
      "metadata_type: this build has no etcd store; rebuild with -DMOONQUAKE_ETCD_HTTP=ON");
}

Status makeHttpStore(const StoreContext&, std::unique_ptr<MetadataStore>&) {
  return Status::NotImplemented(
      "metadata_type: this build has no HTTP store; rebuild with -DMOONQUAKE_ETCD_HTTP=ON");
}

}  // namespace moonquake::store
