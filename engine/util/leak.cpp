#include "engine/util/leak.h"

#include <atomic>
#include <utility>

namespace moonquake {

void leak(std::shared_ptr<void> object) {
  struct Leaked {
    std::shared_ptr<void> object;
    Leaked* next = nullptr;
  };
  static std::atomic<Leaked*> newest{nullptr};
  auto* leaked = new Leaked{std::move(object)};
  leaked->next = newest.exchange(leaked);
}

}  // namespace moonquake
