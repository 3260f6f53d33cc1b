#include "engine/control/store/http_client.h"

#include <curl/curl.h>
#include <fmt/core.h>
#include <sodium.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <list>
#include <map>
#include <memory>
#include <stdexcept>
#include <utility>

#include "engine/platform/os/close_on_fork.h"
#include "engine/util/text/quantity.h"
#include "engine/util/text/strings.h"

namespace moonquake::store {

constexpr int kBase64 = sodium_base64_VARIANT_ORIGINAL;

std::string percentEncoded(const std::string& text) {
  const std::unique_ptr<char, void (*)(void*)> encoded(
      curl_easy_escape(nullptr, text.c_str(), static_cast<int>(text.size())), curl_free);
  if (!encoded) throw std::bad_alloc();
  return encoded.get();
}

std::string toBase64(const std::string& bytes) {
  std::string text(sodium_base64_encoded_len(bytes.size(), kBase64), '\0');
  sodium_bin2base64(text.data(), text.size(), reinterpret_cast<const unsigned char*>(bytes.data()),
                    bytes.size(), kBase64);
  text.pop_back();
  return text;
}

std::optional<std::string> fromBase64(const std::string& text) {
  std::string bytes(text.size(), '\0');
  std::size_t size = 0;
  if (sodium_base642bin(reinterpret_cast<unsigned char*>(bytes.data()), bytes.size(), text.data(),
                        text.size(), nullptr, &size, nullptr, kBase64) != 0) {
    return std::nullopt;
  }
  return bytes.substr(0, size);
}

namespace {

constexpr long kMaxConnectionsPerServer = 8;
constexpr int kPollMilliseconds = 20;

/// One request in flight. It owns all the memory that libcurl points into.
class ActiveRequest {
 public:
  ActiveRequest(HttpRequest request, TimePoint request_deadline,
                HttpClient::ResponseCallback callback)
      : deadline(request_deadline), done(std::move(callback)), request_(std::move(request)) {
    if (!request_.authorization.empty()) addHeader("Authorization: " + request_.authorization);
    if (!request_.body.empty()) {
      addHeader("Content-Type: application/json");
      addHeader("Expect:");
      curl_easy_setopt(handle(), CURLOPT_POSTFIELDS, request_.body.c_str());
    }
    curl_easy_setopt(handle(), CURLOPT_URL, request_.url.c_str());
    curl_easy_setopt(handle(), CURLOPT_CUSTOMREQUEST, request_.method.c_str());
    curl_easy_setopt(handle(), CURLOPT_HTTPHEADER, headers_.get());
    curl_easy_setopt(handle(), CURLOPT_PROXY, "");
    curl_easy_setopt(handle(), CURLOPT_NOSIGNAL, 1L);
    // A store may come back at another address, and libcurl would cache the old one for a minute.
    curl_easy_setopt(handle(), CURLOPT_DNS_CACHE_TIMEOUT, 0L);
    // Otherwise dropping a request would wait for its DNS lookup, and block all the other requests.
    curl_easy_setopt(handle(), CURLOPT_QUICK_EXIT, 1L);
    // With HTTP/2, dropping a request keeps its connection for the next one, even if it is dead.
    curl_easy_setopt(handle(), CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
    curl_easy_setopt(handle(), CURLOPT_ERRORBUFFER, error_.data());
    curl_easy_setopt(handle(), CURLOPT_WRITEFUNCTION, &ActiveRequest::receive);
    curl_easy_setopt(handle(), CURLOPT_WRITEDATA, &body_);
  }

  CURL* handle() const { return handle_.get(); }

  Status statusOf(CURLcode code) const {
    if (code == CURLE_OK) return {};
    if (code == CURLE_WRITE_ERROR) {
      return Status::InvalidArgument("its answer is longer than " +
                                     text::formatSize(kMaxResponseBytes));
    }
    const bool permanent =
        code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_UNSUPPORTED_PROTOCOL;
    return {permanent ? Status::Code::kInvalidArgument : Status::Code::kUnavailable,
            error_[0] == '\0' ? curl_easy_strerror(code) : error_.data()};
  }

  HttpResponse response() {
    HttpResponse response{.body = std::move(body_)};
    curl_easy_getinfo(handle(), CURLINFO_RESPONSE_CODE, &response.code);
    curl_header* date = nullptr;
    if (curl_easy_header(handle(), "Date", 0, CURLH_HEADER, -1, &date) == CURLHE_OK) {
      if (const std::time_t time = curl_getdate(date->value, nullptr); time > 0)
        response.date = time;
    }
    return response;
  }

  const TimePoint deadline;
  HttpClient::ResponseCallback done;

 private:
  void addHeader(const std::string& line) {
    headers_.reset(curl_slist_append(headers_.release(), line.c_str()));
  }

  static std::size_t receive(char* bytes, std::size_t, std::size_t count, void* body) {
    auto& text = *static_cast<std::string*>(body);
    return text.append(bytes, count).size() <= kMaxResponseBytes ? count : 0;
  }

  const HttpRequest request_;
  std::string body_;
  std::array<char, CURL_ERROR_SIZE> error_{};
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_{nullptr, curl_slist_free_all};
  std::unique_ptr<CURL, void (*)(CURL*)> handle_{curl_easy_init(), curl_easy_cleanup};
};

/// Opens libcurl's sockets so that a forked child does not keep them. It must outlive them.
class CurlSocketFactory {
 public:
  void attachTo(CURL* handle) {
    curl_easy_setopt(handle, CURLOPT_OPENSOCKETFUNCTION, &CurlSocketFactory::open);
    curl_easy_setopt(handle, CURLOPT_OPENSOCKETDATA, this);
    curl_easy_setopt(handle, CURLOPT_CLOSESOCKETFUNCTION, &CurlSocketFactory::close);
    curl_easy_setopt(handle, CURLOPT_CLOSESOCKETDATA, this);
  }

 private:
  static curl_socket_t open(void* self, curlsocktype, curl_sockaddr* address) {
    os::CloseOnForkDescriptor descriptor([address] {
      return socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
    });
    const int fd = descriptor.fd();
    if (descriptor) static_cast<CurlSocketFactory*>(self)->open_.emplace(fd, std::move(descriptor));
    return fd;
  }

  static int close(void* self, curl_socket_t fd) {
    return static_cast<CurlSocketFactory*>(self)->open_.erase(fd) == 1 ? 0 : 1;
  }

  std::map<int, os::CloseOnForkDescriptor> open_;
};

CURLM* newMulti() {
  static const CURLcode kStarted = curl_global_init(CURL_GLOBAL_DEFAULT);
  CURLM* multi = kStarted == CURLE_OK ? curl_multi_init() : nullptr;
  if (multi == nullptr) throw std::runtime_error("libcurl cannot start");
  curl_multi_setopt(multi, CURLMOPT_MAX_HOST_CONNECTIONS, kMaxConnectionsPerServer);
  return multi;
}

}  // namespace

/// Drives libcurl's multi handle on its own executor, which blocks inside libcurl while requests
/// are in flight. The polling and completion methods run there.
class HttpClient::CurlWorker {
 public:
  explicit CurlWorker(const StoreContext& context)
      : context_(context), executor_(context.env.makeExecutor("mq-store")) {
    executor_->start();
  }

  ~CurlWorker() {
    post([this] {
      for (const ActiveRequest& each : requests_)
        curl_multi_remove_handle(multi_.get(), each.handle());
      requests_.clear();
    });
    executor_->stop();
  }

  void send(HttpRequest request, ResponseCallback done) {
    const TimePoint deadline = context_.env.now() + context_.settings.control_timeout;
    post([this, deadline, request = std::move(request), done = std::move(done)] {
      CURL* handle = requests_.emplace_back(request, deadline, done).handle();
      sockets_.attachTo(handle);
      curl_multi_add_handle(multi_.get(), handle);
      schedulePoll();
    });
  }

 private:
  void post(Closure closure) {
    executor_->post(std::move(closure));
    curl_multi_wakeup(multi_.get());
  }

  void schedulePoll() {
    if (!std::exchange(poll_scheduled_, true)) executor_->post([this] { pollOnce(); });
  }

  void pollOnce() {
    poll_scheduled_ = false;
    const TimePoint now = context_.env.now();
    int count = 0;
    curl_multi_perform(multi_.get(), &count);
    while (const CURLMsg* message = curl_multi_info_read(multi_.get(), &count)) {
      const auto ended = std::ranges::find(requests_, message->easy_handle, &ActiveRequest::handle);
      finish(ended, ended->statusOf(message->data.result));
    }
    // libcurl's own timeout would not count the wait for a free connection.
    while (!requests_.empty() && requests_.front().deadline <= now) {
      finish(requests_.begin(),
             Status::Timeout("no answer in " +
                             text::formatDuration(context_.settings.control_timeout)));
    }
    if (requests_.empty()) return;
    curl_multi_poll(multi_.get(), nullptr, 0, kPollMilliseconds, nullptr);
    schedulePoll();
  }

  void finish(std::list<ActiveRequest>::iterator active, const Status& status) {
    context_.executor.post([status, response = active->response(), done = std::move(active->done)] {
      done(status, response);
    });
    curl_multi_remove_handle(multi_.get(), active->handle());
    requests_.erase(active);
  }

  const StoreContext context_;
  CurlSocketFactory sockets_;
  std::unique_ptr<CURLM, CURLMcode (*)(CURLM*)> multi_{newMulti(), curl_multi_cleanup};
  std::list<ActiveRequest> requests_;  ///< Ordered by deadline.
  bool poll_scheduled_ = false;
  std::unique_ptr<Executor> executor_;
};

HttpClient::HttpClient(const StoreContext& context)
    : worker_(std::make_unique<CurlWorker>(context)) {}

HttpClient::~HttpClient() = default;

void HttpClient::send(HttpRequest request, ResponseCallback done) {
  worker_->send(std::move(request), lifetime_.guard(std::move(done)));
}

Status HttpResponse::toStatus(std::string_view cause) const {
  if (ok()) return {};
  const bool transient = code >= 500 || code == 408 || code == 429;
  return {transient ? Status::Code::kUnavailable : Status::Code::kInvalidArgument,
          fmt::format("it answered {} {}", code, text::quote(text::trim(cause)))};
}

}  // namespace moonquake::store
