// eventfd, timerfd, signalfd and /dev/urandom.
#pragma once

#include "harness/lockstep/files/file.h"

namespace moonquake::lockstep {

std::uint32_t eventsOfEventFile(File& file);
long readEventFile(File& file, Buffers buffers);
long writeEventFile(File& file, Buffers buffers);

void onTimerFdExpired(File& file);
void notifySignalFds(Process& process);

}  // namespace moonquake::lockstep
