#include "harness/live/node/callers/caller_notifications.h"

#include <optional>
#include <string_view>
#include <utility>

namespace moonquake::live {
namespace {

constexpr std::string_view kCallerNotificationName = "extra caller";

}  // namespace

Notification CallerNotifications::make(Random& random) {
  return {std::string(kCallerNotificationName), std::to_string(random.next())};
}

void CallerNotifications::send(Random& random) {
  std::optional<CallerTarget> target = CallerTarget{.of_callers = true};
  if (random.percent(70)) target = handles_.pickTarget(random);
  if (!target || !target->of_callers || context_.isSaturated("sendNotification")) return;
  const Notification notification = make(random);
  const auto done = [this, local = target->handle == LOCAL_SEGMENT_ID,
                     text = notification.msg](const Status& status) {
    const std::scoped_lock lock(mutex_);
    if (status.ok() && local) queued_here_.push_back(text);
  };
  context_.engine().sendNotification(target->handle, notification,
                                     context_.track("sendNotification", done));
}

void CallerNotifications::receive(Random& random) {
  if (random.percent(25)) return context_.expectOk("receiveNotification", emptyInboxAlone());
  const std::shared_lock receiver(receivers_);
  context_.expectOk("receiveNotification", emptyInbox());
}

Status CallerNotifications::receiveForHarness(std::vector<Notification>& notifications) {
  Status status = emptyInboxAlone();
  const std::scoped_lock lock(mutex_);
  notifications = std::exchange(for_harness_, {});
  return status;
}

Status CallerNotifications::emptyInbox() {
  std::vector<Notification> arrived;
  Status status = context_.engine().receiveNotification(arrived);
  const std::scoped_lock lock(mutex_);
  for (Notification& notification : arrived) {
    if (notification.name != kCallerNotificationName) {
      for_harness_.push_back(std::move(notification));
    } else if (!received_.insert(notification.msg).second) {
      context_.breach("receiveNotification", "a notification arrived twice");
    }
  }
  return status;
}

Status CallerNotifications::emptyInboxAlone() {
  const std::scoped_lock receiver(receivers_);
  std::unique_lock lock(mutex_);
  const std::vector<std::string> due = std::exchange(queued_here_, {});
  lock.unlock();
  Status status = emptyInbox();
  lock.lock();
  for (const std::string& text : due) {
    if (!received_.contains(text))
      context_.breach("sendNotification", "it returned OK, and the notification never arrived");
  }
  return status;
}

}  // namespace moonquake::live
