#include "harness/lockstep/files/epoll.h"

#include <poll.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>

namespace moonquake::lockstep {
namespace {

Epoll& epollOf(const Watch& item) { return *kindOf<Epoll>(item.epoll); }

/// A one-shot item that has fired has no events, not even errors.
std::uint32_t pendingEvents(const Watch& item) {
  if (item.event.events == 0) return 0;
  return item.event.events &
         (item.file != nullptr ? eventsOf(*item.file) : eventsOfRealDescriptor(item.fd));
}

/// A real descriptor stays on the list, so that each wait polls it.
bool staysQueued(const Watch& item, std::uint32_t events) {
  return item.file == nullptr || (events != 0 && (item.event.events & EPOLLET) == 0);
}

/// Whether `file` is `other`, or an epoll instance that has it as an item at any depth.
bool dependsOn(File* file, const File* other) {
  if (file == other) return true;
  const auto* epoll = kindOf<Epoll>(file);
  return epoll != nullptr && std::ranges::any_of(epoll->items, [other](const Watch* item) {
           return dependsOn(item->file, other);
         });
}

}  // namespace

long controlEpoll(int epoll_fd, int operation, int fd, const epoll_event* event) {
  File* const file = fileOf(fd);
  auto* const epoll = kindOf<Epoll>(fileOf(epoll_fd));
  if (struct stat status{}; file == nullptr) {
    if (const long error = raw(SYS_fstat, fd, &status)) return error;
    if (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)) return -EPERM;
  }
  if (epoll == nullptr) return wrongKindError(epoll_fd);
  if (file == fileOf(epoll_fd) || operation < EPOLL_CTL_ADD || operation > EPOLL_CTL_MOD)
    return -EINVAL;
  if (operation == EPOLL_CTL_ADD && dependsOn(file, fileOf(epoll_fd))) return -ELOOP;

  const auto& candidates = file != nullptr ? file->watches : epoll->items;
  const auto found = std::ranges::find_if(candidates, [&](const Watch* item) {
    return item->epoll == fileOf(epoll_fd) && item->fd == fd && item->file == file;
  });
  Watch* item = found != candidates.end() ? *found : nullptr;
  if ((item == nullptr) != (operation == EPOLL_CTL_ADD)) return item != nullptr ? -EEXIST : -ENOENT;
  if (operation == EPOLL_CTL_DEL) {
    removeEpollItem(*item);
    return 0;
  }
  if (item == nullptr) {
    item = epoll->items.emplace_back(
        makeShared<Watch>(Watch{.file = file, .epoll = fileOf(epoll_fd), .fd = fd}));
    if (file != nullptr) file->watches.push_back(item);
  }
  item->event = {event->events | EPOLLERR | EPOLLHUP, event->data};
  if (file == nullptr || pendingEvents(*item) != 0) queueEpollItem(*item);
  return 0;
}

void queueEpollItem(Watch& item) {
  if (item.event.events == 0) return;
  if (!std::exchange(item.queued, true)) epollOf(item).ready.push_back(&item);
  notify(*item.epoll, EPOLLIN);
}

void removeEpollItem(Watch& item) {
  std::erase(epollOf(item).items, &item);
  std::erase(epollOf(item).ready, &item);
  if (item.file != nullptr) std::erase(item.file->watches, &item);
  destroyShared(&item);
}

bool hasEvents(Epoll& epoll) {
  return std::ranges::any_of(epoll.ready, [](Watch* item) { return pendingEvents(*item) != 0; });
}

long takeEvents(Epoll& epoll, std::span<epoll_event> events) {
  std::size_t taken = 0;
  std::size_t seen = 0;
  for (const std::size_t queued = epoll.ready.size(); seen < queued && taken < events.size();) {
    Watch& item = *epoll.ready[seen++];
    const std::uint32_t pending = pendingEvents(item);
    if (pending != 0) events[taken++] = {pending, item.event.data};
    if (pending != 0 && (item.event.events & EPOLLONESHOT) != 0) item.event.events = 0;
    item.queued = staysQueued(item, pending);
    if (item.queued) epoll.ready.push_back(&item);
  }
  epoll.ready.erase(epoll.ready.begin(), epoll.ready.begin() + static_cast<long>(seen));
  return static_cast<long>(taken);
}

bool hasRealItems(const Epoll& epoll) {
  return std::ranges::count(epoll.ready, nullptr, &Watch::file) > 0;
}

std::uint32_t eventsOfRealDescriptor(int fd) {
  pollfd real{.fd = fd, .events = POLLIN | POLLOUT | POLLPRI | POLLRDHUP};
  raw(SYS_poll, &real, 1, 0);
  return static_cast<std::uint16_t>(real.revents);
}

}  // namespace moonquake::lockstep
