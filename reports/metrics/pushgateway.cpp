// This uses libcurl directly, because the Gateway of prometheus-cpp 1.0 has no timeout and gives no
// reason for a refusal.
#include "reports/metrics/pushgateway.h"

#include <curl/curl.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <memory>
#include <stdexcept>

namespace moonquake::reports {
namespace {

constexpr std::size_t kMaxResponseBytes = 300;

std::string groupUrl(std::string url) {
  if (url.find("/metrics/job") != std::string::npos) return url;
  while (url.ends_with('/')) url.pop_back();
  // A URL that ends in /metrics is accepted, since that is the one which users have at hand.
  return url + (url.ends_with("/metrics") && !url.ends_with("//metrics") ? "" : "/metrics") +
         "/job/moonquake";
}

std::size_t appendResponse(char* bytes, std::size_t, std::size_t count, void* user_data) {
  auto& response = *static_cast<std::string*>(user_data);
  response.append(bytes, std::min(count, kMaxResponseBytes - response.size()));
  return count;
}

[[noreturn]] void throwPushError(std::string_view why) {
  throw std::runtime_error(fmt::format("cannot push to the Pushgateway: {}", why));
}

}  // namespace

void pushToGateway(const std::string& url, const std::string& text,
                   std::chrono::milliseconds timeout) {
  if (url.find_first_not_of('/') == std::string::npos) throwPushError("its URL is empty");
  std::string response;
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
  curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, static_cast<long>(timeout.count()));
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, appendResponse);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &response);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, error.data());

  if (const CURLcode code = curl_easy_perform(curl); code != CURLE_OK) {
    throwPushError(error[0] != '\0' ? error.data() : curl_easy_strerror(code));
  }
  long status = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  if (status / 100 != 2) {
    std::ranges::replace(response, '\n', ' ');  // The causes come after the first line.
    throwPushError(fmt::format("it answered HTTP {}: {}", status, response));
  }
}

}  // namespace moonquake::reports
