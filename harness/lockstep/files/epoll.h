// The items and the ready list of an epoll instance.
#pragma once

#include <span>

#include "harness/lockstep/files/file.h"

namespace moonquake::lockstep {

long controlEpoll(int epoll_fd, int operation, int fd, const epoll_event* event);
/// The item's file may have become ready.
void queueEpollItem(Watch& item);
void removeEpollItem(Watch& item);

bool hasEvents(Epoll& epoll);
/// Returns how many it has filled in.
long takeEvents(Epoll& epoll, std::span<epoll_event> events);
/// Nothing wakes a thread when a real descriptor becomes ready.
bool hasRealItems(const Epoll& epoll);

/// Polls a real descriptor without waiting.
std::uint32_t eventsOfRealDescriptor(int fd);

}  // namespace moonquake::lockstep
