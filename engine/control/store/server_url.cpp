#include "engine/control/store/server_url.h"

#include <curl/curl.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <memory>

#include "engine/util/text/strings.h"

namespace moonquake::store {
namespace {

struct UrlSyntax {
  std::string_view scheme;
  std::uint16_t port;  ///< The default port, or 0 for the scheme's own default.
  std::string_view usage;
};

UrlSyntax syntaxOf(StoreType type) {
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

/// Returns an error message, or "". `scheme` is the default for an entry that has none, and is
/// updated so that the next entry inherits this one's.
std::string parseServer(std::string text, StoreType type, std::string& scheme, ServerUrl& server) {
  if (text.find("://") == std::string::npos) text = scheme + "://" + text;
  const std::unique_ptr<CURLU, void (*)(CURLU*)> url(curl_url(), curl_url_cleanup);
  const CURLUcode code =
      curl_url_set(url.get(), CURLUPART_URL, text.c_str(), CURLU_NON_SUPPORT_SCHEME);
  if (code != CURLUE_OK) return text::lowerCase(curl_url_strerror(code));

  const UrlSyntax syntax = syntaxOf(type);
  scheme = partOf(url.get(), CURLUPART_SCHEME);
  const bool is_http = type != StoreType::kRedis && (scheme == "http" || scheme == "https");
  if (scheme == "rediss") return "Redis over TLS is not supported";
  if (!is_http && scheme != syntax.scheme) return "its scheme does not fit metadata_type";

  const std::string port =
      partOf(url.get(), CURLUPART_PORT, syntax.port == 0 ? CURLU_DEFAULT_PORT : 0);
  const std::string host = partOf(url.get(), CURLUPART_HOST);
  if (host.empty() || port == "0") return "it needs a host, and a port above 0";
  if (host.find(',') != std::string::npos) return "only etcd takes a list";
  server.address = {host.starts_with('[') ? host.substr(1, host.size() - 2) : host,
                    port.empty() ? syntax.port : static_cast<std::uint16_t>(std::stoi(port))};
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

/// Detects unescaped punctuation in a password, which can end the URL's authority or the list's
/// entry early. Part of the password would then be parsed as a host or a port, and appear in
/// messages. The "@" that follows reveals the mistake.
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

Status parseServers(const StoreSettings& settings, std::vector<ServerUrl>& servers) {
  const UrlSyntax syntax = syntaxOf(settings.type);
  const std::string_view separators = settings.type == StoreType::kEtcd ? ",;" : "";
  std::string scheme(syntax.scheme);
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
  return Status::InvalidArgument(fmt::format("{}; write it as {}", why, syntax.usage))
      .withContext("metadata_servers");
}

}  // namespace moonquake::store
