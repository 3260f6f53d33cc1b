// On libcurl itself: prometheus-cpp 1.0's Gateway has no time limit and gives no reason for a
// refusal.
#include "reports/metrics/pushgateway.h"

#include <curl/curl.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <memory>
#include <stdexcept>

namespace moonquake::reports {
namespace {

constexpr std::size_t kMaxAnswerBytes = 300;

std::string groupUrl(std::string url) {
  if (url.find("/metrics/job") != std::string::npos) return url;
  while (url.ends_with('/')) url.pop_back();
  // The page that Prometheus scrapes is the one that people have at hand.
  return url + (url.ends_with("/metrics") && !url.ends_with("//metrics") ? "" : "/metrics") +
         "/job/moonquake";
}

std::size_t keepAnswer(char* bytes, std::size_t, std::size_t count, void* kept) {
  auto& answer = *static_cast<std::string*>(kept);
  answer.append(bytes, std::min(count, kMaxAnswerBytes - answer.size()));
  return count;
}

[[noreturn]] void fail(std::string_view why) {
  throw std::runtime_error(fmt::format("cannot push to the Pushgateway: {}", why));
}

}  // namespace

void push(const std::string& url, const std::string& text, std::chrono::milliseconds time_limit) {
  if (url.find_first_not_of('/') == std::string::npos) fail("its URL is empty");
  std::string answer;
  std::array<char, CURL_ERROR_SIZE> error{};
  const std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(
      curl_slist_append(nullptr, "Content-Type: text/plain; version=0.0.4; charset=utf-8"),
      curl_slist_free_all);
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle(curl_easy_init(),
                                                                   curl_easy_cleanup);
  CURL* const curl = handle.get();
  curl_easy_setopt(curl, CURLOPT_URL, groupUrl(url).c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, "PUT");
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_POSTFIELDS, text.data());
  curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(text.size()));
  curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, static_cast<long>(time_limit.count()));
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, keepAnswer);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &answer);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, error.data());

  if (const CURLcode code = curl_easy_perform(curl); code != CURLE_OK) {
    fail(error[0] != '\0' ? error.data() : curl_easy_strerror(code));
  }
  long status = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  if (status / 100 != 2) {
    std::ranges::replace(answer, '\n', ' ');  // The causes follow its first line.
    fail(fmt::format("it answered HTTP {}: {}", status, answer));
  }
}

}  // namespace moonquake::reports
