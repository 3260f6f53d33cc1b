#pragma once

#include <chrono>
#include <string>

namespace moonquake::reports {

/// Replaces a Pushgateway's group with `text`, so that a metric which is gone does not remain
/// there. `url` is either the gateway's, which implies the job "moonquake", or a group's own
/// ".../metrics/job/NAME/...". Throws std::runtime_error, whose message leaves out the URL's
/// password.
void pushToGateway(const std::string& url, const std::string& text,
                   std::chrono::milliseconds timeout = std::chrono::seconds(30));

}  // namespace moonquake::reports
