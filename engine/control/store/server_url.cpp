#include "engine/control/store/server_url.h"

#include <curl/curl.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <memory>

#include "engine/util/text/strings.h"

namespace moonquake::store {
namespace {

struct Spelling {
  std::string_view scheme;
  std::uint16_t port;  ///< 0 for the scheme's own.
  std::string_view form;
};

Spelling spellingOf(StoreType type) {
  if (type == StoreType::kEtcd) {
    return {"etcd", 2379, "[etcd://|https://][user:password@]host[:port],..."};
  }
  if (type == StoreType::kRedis) {
    return {"redis", 6379, "[redis://][[user]:password@]host[:port][/database]"};
  }
  return {"http", 0, "http[s]://[user:password@]host[:port]/path"};
}

std::string partOf(CURLU* url, CURLUPart part, unsigned flags = 0) {
  char* text = nullptr;
  if (curl_url_get(url, part, &text, flags) != CURLUE_OK) return {};
  const std::unique_ptr<char, void (*)(void*)> owner(text, curl_free);
  return text;
}

/// Returns what is wrong, or "". `scheme` is what an entry with none has; the next inherits it.
std::string parseServer(std::string text, StoreType type, std::string& scheme, Server& server) {
  if (text.find("://") == std::string::npos) text = scheme + "://" + text;
  const std::unique_ptr<CURLU, void (*)(CURLU*)> url(curl_url(), curl_url_cleanup);
  const CURLUcode code =
      curl_url_set(url.get(), CURLUPART_URL, text.c_str(), CURLU_NON_SUPPORT_SCHEME);
  if (code != CURLUE_OK) return text::lowerCase(curl_url_strerror(code));

  const Spelling spelling = spellingOf(type);
  scheme = partOf(url.get(), CURLUPART_SCHEME);
  const bool web = type != StoreType::kRedis && (scheme == "http" || scheme == "https");
  if (scheme == "rediss") return "Redis over TLS is not supported";
  if (!web && scheme != spelling.scheme) return "its scheme does not fit metadata_type";

  const std::string port =
      partOf(url.get(), CURLUPART_PORT, spelling.port == 0 ? CURLU_DEFAULT_PORT : 0);
  const std::string host = partOf(url.get(), CURLUPART_HOST);
  if (host.empty() || port == "0") return "it needs a host, and a port above 0";
  if (host.find(',') != std::string::npos) return "only etcd takes a list";
  server.address = {host.starts_with('[') ? host.substr(1, host.size() - 2) : host,
                    port.empty() ? spelling.port : static_cast<std::uint16_t>(std::stoi(port))};
  server.authority = fmt::format("{}:{}", host, server.address.port);
  server.tls = scheme == "https";
  server.user = partOf(url.get(), CURLUPART_USER, CURLU_URLDECODE);
  server.password = partOf(url.get(), CURLUPART_PASSWORD, CURLU_URLDECODE);
  server.path = partOf(url.get(), CURLUPART_PATH);
  server.query = partOf(url.get(), CURLUPART_QUERY);

  if (type == StoreType::kHttp) return "";
  const std::string_view allowed = type == StoreType::kRedis ? "0123456789" : "";
  const bool plain = server.path.find_first_not_of(allowed, 1) == std::string::npos;
  return plain && server.query.empty() ? "" : "it has a path that means nothing here";
}

/// Punctuation in a password can end the URL's authority or the list's entry. A part of the
/// password then reads as a host or a port, which messages show. The "@" that follows it gives that
/// away.
bool passwordIsSplit(std::string_view list, std::string_view separators) {
  for (bool first = true, first_has_user = false; !list.empty(); first = false) {
    std::string_view entry = list.substr(0, list.find_first_of(separators));
    list.remove_prefix(std::min(list.size(), entry.size() + 1));
    const std::size_t scheme = entry.find("://");
    if (scheme != std::string_view::npos) entry.remove_prefix(scheme + 3);
    const std::size_t at = entry.rfind('@');
    if (at == std::string_view::npos) continue;
    first_has_user = first_has_user || first;
    if (!first_has_user || entry.find_first_of("/?#") < at || (!first && entry.find(':') > at))
      return true;
  }
  return false;
}

}  // namespace

Status parseServers(const StoreSettings& settings, std::vector<Server>& servers) {
  const Spelling spelling = spellingOf(settings.type);
  const std::string_view separators = settings.type == StoreType::kEtcd ? ",;" : "";
  std::string scheme(spelling.scheme);
  std::string why;
  if (passwordIsSplit(settings.servers, separators)) {
    why = "a password's punctuation, and any other \"@\", must be percent-encoded";
  }
  for (std::string_view rest = settings.servers; !rest.empty() && why.empty();) {
    const std::string_view entry = rest.substr(0, rest.find_first_of(separators));
    rest.remove_prefix(std::min(rest.size(), entry.size() + 1));
    if (text::trim(entry).empty()) continue;
    why =
        parseServer(std::string(text::trim(entry)), settings.type, scheme, servers.emplace_back());
  }
  if (servers.empty() && why.empty()) why = "it is empty";
  if (why.empty()) return {};
  return Status::InvalidArgument(fmt::format("{}; write it as {}", why, spelling.form));
}

}  // namespace moonquake::store
