#include "engine/util/leak.h"

#include <atomic>
#include <utility>

namespace moonquake {

void leak(std::shared_ptr<void> object) {
  struct LeakedObject {
    std::shared_ptr<void> object;
    LeakedObject* next = nullptr;
  };
  static std::atomic<LeakedObject*> newest{nullptr};
  auto* leaked = new LeakedObject{std::move(object)};
  leaked->next = newest.exchange(leaked);
}

}  // namespace moonquake
