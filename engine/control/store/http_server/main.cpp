// A minimal HTTP metadata store for the tests: GET, PUT and DELETE on /metadata?key=KEY.
//
// Usage: http_store PORT. It listens on loopback until it is killed.
#include <civetweb.h>
#include <unistd.h>

#include <array>
#include <map>
#include <mutex>
#include <string>

namespace {

struct KeyValueTable {
  std::mutex mutex;
  std::map<std::string, std::string> values;
};

int handleRequest(mg_connection* connection, void* shared) {
  const mg_request_info& request = *mg_get_request_info(connection);
  const std::string method = request.request_method;
  const std::string query = request.query_string == nullptr ? "" : request.query_string;
  std::array<char, 4096> buffer{};
  mg_get_var(query.data(), query.size(), "key", buffer.data(), buffer.size());
  const std::string key = buffer.data();
  std::string body;
  for (int got = 0;
       method == "PUT" && (got = mg_read(connection, buffer.data(), buffer.size())) > 0;) {
    body.append(buffer.data(), got);
  }

  KeyValueTable& table = *static_cast<KeyValueTable*>(shared);
  const std::lock_guard lock(table.mutex);
  if (method == "PUT") table.values[key] = body;
  if (!table.values.contains(key)) {
    mg_send_http_error(connection, 404, "no such key");
    return 404;
  }
  const std::string value = method == "GET" ? table.values[key] : "";
  if (method == "DELETE") table.values.erase(key);
  mg_send_http_ok(connection, "application/json", static_cast<long long>(value.size()));
  mg_write(connection, value.data(), value.size());
  return 200;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const std::string address = std::string("127.0.0.1:") + argv[1];
  auto options =
      std::to_array<const char*>({"listening_ports", address.c_str(), "num_threads", "4", nullptr});
  KeyValueTable table;
  // Handle every request here, since a client would take the server's own 404 for "no such key".
  const mg_callbacks callbacks{.begin_request = [](mg_connection* connection) {
    return handleRequest(connection, mg_get_request_info(connection)->user_data);
  }};
  if (mg_start(&callbacks, &table, options.data()) == nullptr) return 1;
  pause();
}
