#include "engine/control/store/http_client.h"

#include <curl/curl.h>
#include <fmt/core.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <list>
#include <map>
#include <stdexcept>
#include <utility>

#include "engine/platform/os/close_on_fork.h"
#include "engine/util/text/quantity.h"
#include "engine/util/text/strings.h"

namespace moonquake::store {
namespace {

constexpr long kMaxConnectionsToAServer = 8;
constexpr int kPollMilliseconds = 20;

/// One request, with all that libcurl points into.
class Exchange {
 public:
  Exchange(HttpRequest request, TimePoint its_deadline, HttpClient::OnAnswer its_done)
      : deadline(its_deadline), done(std::move(its_done)), request_(std::move(request)) {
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
    // A store may come back at another address, and libcurl would dial the old one for a minute.
    curl_easy_setopt(handle(), CURLOPT_DNS_CACHE_TIMEOUT, 0L);
    // Or dropping a request would wait for its host name's look-up, and hold up all the others.
    curl_easy_setopt(handle(), CURLOPT_QUICK_EXIT, 1L);
    // Dropping a request of HTTP/2 keeps its connection, even a dead one, for the next.
    curl_easy_setopt(handle(), CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
    curl_easy_setopt(handle(), CURLOPT_ERRORBUFFER, error_.data());
    curl_easy_setopt(handle(), CURLOPT_WRITEFUNCTION, &Exchange::receive);
    curl_easy_setopt(handle(), CURLOPT_WRITEDATA, &body_);
  }

  CURL* handle() const { return handle_.get(); }

  Status statusOf(CURLcode code) const {
    if (code == CURLE_OK) return {};
    if (code == CURLE_WRITE_ERROR) {
      return Status::InvalidArgument("its answer is longer than " +
                                     text::formatSize(kMaxAnswerBytes));
    }
    const bool lasts = code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_UNSUPPORTED_PROTOCOL;
    return {lasts ? Status::Code::kInvalidArgument : Status::Code::kUnavailable,
            error_[0] == '\0' ? curl_easy_strerror(code) : error_.data()};
  }

  HttpAnswer answer() {
    HttpAnswer answer{.body = std::move(body_)};
    curl_easy_getinfo(handle(), CURLINFO_RESPONSE_CODE, &answer.code);
    curl_header* date = nullptr;
    if (curl_easy_header(handle(), "Date", 0, CURLH_HEADER, -1, &date) == CURLHE_OK) {
      if (const std::time_t time = curl_getdate(date->value, nullptr); time > 0) answer.date = time;
    }
    return answer;
  }

  const TimePoint deadline;
  HttpClient::OnAnswer done;

 private:
  void addHeader(const std::string& line) {
    headers_.reset(curl_slist_append(headers_.release(), line.c_str()));
  }

  static std::size_t receive(char* bytes, std::size_t, std::size_t count, void* body) {
    auto& text = *static_cast<std::string*>(body);
    return text.append(bytes, count).size() <= kMaxAnswerBytes ? count : 0;
  }

  const HttpRequest request_;
  std::string body_;
  std::array<char, CURL_ERROR_SIZE> error_{};
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_{nullptr, curl_slist_free_all};
  std::unique_ptr<CURL, void (*)(CURL*)> handle_{curl_easy_init(), curl_easy_cleanup};
};

/// Opens libcurl's connections, so that no child process keeps them. It must outlive them.
class CurlSockets {
 public:
  void serve(CURL* handle) {
    curl_easy_setopt(handle, CURLOPT_OPENSOCKETFUNCTION, &CurlSockets::open);
    curl_easy_setopt(handle, CURLOPT_OPENSOCKETDATA, this);
    curl_easy_setopt(handle, CURLOPT_CLOSESOCKETFUNCTION, &CurlSockets::close);
    curl_easy_setopt(handle, CURLOPT_CLOSESOCKETDATA, this);
  }

 private:
  static curl_socket_t open(void* self, curlsocktype, curl_sockaddr* address) {
    os::CloseOnForkDescriptor made([address] {
      return socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
    });
    const int fd = made.fd();
    if (made) static_cast<CurlSockets*>(self)->open_.emplace(fd, std::move(made));
    return fd;
  }

  static int close(void* self, curl_socket_t fd) {
    return static_cast<CurlSockets*>(self)->open_.erase(fd) == 1 ? 0 : 1;
  }

  std::map<int, os::CloseOnForkDescriptor> open_;
};

CURLM* newMulti() {
  static const CURLcode kStarted = curl_global_init(CURL_GLOBAL_DEFAULT);
  CURLM* multi = kStarted == CURLE_OK ? curl_multi_init() : nullptr;
  if (multi == nullptr) throw std::runtime_error("libcurl cannot start");
  curl_multi_setopt(multi, CURLMOPT_MAX_HOST_CONNECTIONS, kMaxConnectionsToAServer);
  return multi;
}

}  // namespace

/// Its private methods run on its own executor, which waits inside libcurl while there is work.
class HttpClient::Pump {
 public:
  explicit Pump(const Context& context)
      : context_(context), executor_(context.env.makeExecutor("mq-store")) {
    executor_->start();
  }

  ~Pump() {
    run([this] {
      for (const Exchange& each : exchanges_) curl_multi_remove_handle(multi_.get(), each.handle());
      exchanges_.clear();
    });
    executor_->stop();
  }

  void send(HttpRequest request, OnAnswer done) {
    const TimePoint deadline = context_.env.now() + context_.settings.control_timeout;
    run([this, deadline, request = std::move(request), done = std::move(done)] {
      CURL* handle = exchanges_.emplace_back(request, deadline, done).handle();
      sockets_.serve(handle);
      curl_multi_add_handle(multi_.get(), handle);
      turnSoon();
    });
  }

 private:
  void run(Closure closure) {
    executor_->post(std::move(closure));
    curl_multi_wakeup(multi_.get());
  }

  void turnSoon() {
    if (!std::exchange(turning_, true)) executor_->post([this] { turn(); });
  }

  void turn() {
    turning_ = false;
    const TimePoint now = context_.env.now();
    int count = 0;
    curl_multi_perform(multi_.get(), &count);
    while (const CURLMsg* message = curl_multi_info_read(multi_.get(), &count)) {
      const auto ended = std::ranges::find(exchanges_, message->easy_handle, &Exchange::handle);
      finish(ended, ended->statusOf(message->data.result));
    }
    // libcurl's own time limit leaves out the wait for a free connection.
    while (!exchanges_.empty() && exchanges_.front().deadline <= now) {
      finish(exchanges_.begin(),
             Status::Timeout("no answer in " +
                             text::formatDuration(context_.settings.control_timeout)));
    }
    if (exchanges_.empty()) return;
    curl_multi_poll(multi_.get(), nullptr, 0, kPollMilliseconds, nullptr);
    turnSoon();
  }

  void finish(std::list<Exchange>::iterator exchange, const Status& status) {
    context_.executor.post([status, answer = exchange->answer(), done = std::move(exchange->done)] {
      done(status, answer);
    });
    curl_multi_remove_handle(multi_.get(), exchange->handle());
    exchanges_.erase(exchange);
  }

  const Context context_;
  CurlSockets sockets_;
  std::unique_ptr<CURLM, CURLMcode (*)(CURLM*)> multi_{newMulti(), curl_multi_cleanup};
  std::list<Exchange> exchanges_;  ///< By deadline.
  bool turning_ = false;
  std::unique_ptr<Executor> executor_;
};

HttpClient::HttpClient(const Context& context) : pump_(std::make_unique<Pump>(context)) {}

HttpClient::~HttpClient() = default;

void HttpClient::send(HttpRequest request, OnAnswer done) {
  pump_->send(std::move(request), lifetime_.guard(std::move(done)));
}

Status HttpAnswer::toStatus(std::string_view cause) const {
  if (ok()) return {};
  const bool passes = code >= 500 || code == 408 || code == 429;
  return {passes ? Status::Code::kUnavailable : Status::Code::kInvalidArgument,
          fmt::format("it answered {} {}", code, text::quote(text::trim(cause)))};
}

}  // namespace moonquake::store
