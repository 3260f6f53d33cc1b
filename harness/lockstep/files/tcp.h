// What TCP does when packets are lost: it retransmits with backoff, probes idle connections, and
// gives up, with the timers and the socket options of Linux 6.1. Where the router drops nothing,
// bytes pass at once and none of this runs.
#pragma once

#include "harness/lockstep/files/socket.h"

namespace moonquake::lockstep {

/// Sends a SYN to `remote`. The socket is kConnecting for as long as it has no answer.
void startHandshake(File& file);

/// Whether what the socket sends now must go through `transmitOrQueue`.
bool isImpaired(const Socket& socket);
/// Sends what the socket has in `tcp.unsent`, and its FIN, as far as the network lets it.
void transmitOrQueue(File& file);
/// Notes whether the peer's buffer is full, to which TCP_USER_TIMEOUT applies.
void setWindowClosed(File& file, bool closed);

/// Call this when a partition starts, or the socket's options change. A keepalive probe that would
/// be answered needs no timer, which also lets a session see a deadlock.
void armIdleTimer(File& file);
void onTcpTimer(File& file);

/// Stops the timer, and discards what was not sent.
void resetTcpState(Socket& socket);

}  // namespace moonquake::lockstep
