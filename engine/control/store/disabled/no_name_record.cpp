// Replaces the records' JSON codec in a build with no store. NameLease and NameResolver need it to
// link, but never exist in such a build.
#include "engine/control/store/name_record.h"

namespace moonquake::store {

std::string encodeRecord(const NameRecord&) { return {}; }

Status decodeRecord(const std::string&, NameRecord&) {
  return Status::NotImplemented("this build has no metadata store");
}

}  // namespace moonquake::store
