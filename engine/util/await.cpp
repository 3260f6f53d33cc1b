#include "engine/util/await.h"

#include <future>
#include <memory>

namespace moonquake {

Status checkMayBlock(Env& env) {
  if (env.mayBlock()) return {};
  return Status::InvalidArgument(
      "a blocking call cannot run on an executor's thread; use the form that takes a callback");
}

Status await(Env& env, const std::function<void(std::function<void(Status)>)>& start) {
  if (Status status = checkMayBlock(env); !status.ok()) return status;
  const auto promise = std::make_shared<std::promise<Status>>();
  std::future<Status> result = promise->get_future();
  start([promise](Status status) { promise->set_value(std::move(status)); });
  return result.get();
}

}  // namespace moonquake
