// A headless Chromium with one tab and no network, driven by the DevTools protocol over a socket
// pair. Any failure throws std::runtime_error.
#pragma once

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace moonquake::reports {

class HeadlessBrowser {
 public:
  using Json = nlohmann::json;

  /// Thrown if there is no chromium in PATH.
  struct NotInstalled : std::exception {};

  /// `profile` is a folder that Chromium may write to.
  explicit HeadlessBrowser(const std::string& profile) {
    // Chromium's sandbox does not start as root, nor in most containers.
    start({"chromium", "--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage",
           "--disable-background-networking", "--disable-component-update", "--no-proxy-server",
           "--host-resolver-rules=MAP * ~NOTFOUND", "--log-level=3", "--remote-debugging-pipe",
           "--user-data-dir=" + profile, "about:blank"});
    const Json tab = call("Target.createTarget", {{"url", "about:blank"}})["targetId"];
    session_ = call("Target.attachToTarget", {{"targetId", tab}, {"flatten", true}})["sessionId"];
    for (const std::string domain : {"Page", "Runtime", "Log", "Network"}) call(domain + ".enable");
  }

  HeadlessBrowser(const HeadlessBrowser&) = delete;
  HeadlessBrowser& operator=(const HeadlessBrowser&) = delete;

  /// Chromium exits when the socket closes.
  ~HeadlessBrowser() {
    close(socket_);
    waitpid(process_, nullptr, 0);
  }

  Json call(const std::string& method, const Json& parameters = Json::object()) {
    Json request = {{"id", ++last_call_id_}, {"method", method}, {"params", parameters}};
    if (!session_.empty()) request["sessionId"] = session_;
    const std::string text = request.dump() + '\0';
    if (send(socket_, text.data(), text.size(), MSG_NOSIGNAL) != std::ssize(text)) {
      throw std::runtime_error("Chromium does not listen");
    }
    Json reply;
    while (!reply.contains("id")) reply = receive();
    if (reply.contains("error")) throw std::runtime_error(method + ": " + reply["error"].dump());
    return reply["result"];
  }

  /// Returns when the page has loaded.
  void open(const std::string& url) {
    for (const std::string& each : {std::string("about:blank"), url}) {
      loaded_ = false;
      call("Page.navigate", {{"url", each}});
      while (!loaded_) receive();
    }
  }

  /// Returns the value of a JavaScript expression. If that is a Promise, it awaits the result.
  Json evaluate(const std::string& expression) {
    Json reply =
        call("Runtime.evaluate",
             {{"expression", expression}, {"returnByValue", true}, {"awaitPromise", true}});
    if (reply.contains("exceptionDetails")) {
      throw std::runtime_error(expression + ": " + reply["exceptionDetails"].dump());
    }
    return reply["result"]["value"];
  }

  /// Returns all console messages, uncaught exceptions, dialogs, and requests for anything but the
  /// page.
  const std::vector<std::string>& problems() const { return problems_; }

 private:
  void start(std::vector<std::string> command_line) {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
      throw std::runtime_error("no socket pair");
    }
    std::vector<char*> arguments(command_line.size() + 1);
    for (std::size_t i = 0; i < command_line.size(); ++i) arguments[i] = command_line[i].data();
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (const int descriptor : {3, 4})
      posix_spawn_file_actions_adddup2(&actions, ends[1], descriptor);
    const int error =
        posix_spawnp(&process_, arguments[0], &actions, nullptr, arguments.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    socket_ = ends[0];
    if (error == 0) return;
    close(socket_);
    if (error == ENOENT) throw NotInstalled();
    throw std::runtime_error("cannot start " + command_line[0]);
  }

  Json receive() {
    while (receive_buffer_.find('\0') == std::string::npos) {
      std::array<char, 1 << 16> chunk{};
      const ssize_t size = read(socket_, chunk.data(), chunk.size());
      if (size <= 0) throw std::runtime_error("Chromium has gone");
      receive_buffer_.append(chunk.data(), size);
    }
    const std::size_t end = receive_buffer_.find('\0');
    Json message = Json::parse(receive_buffer_.substr(0, end));
    receive_buffer_.erase(0, end + 1);
    onEvent(message.value("method", ""), message["params"]);
    return message;
  }

  void onEvent(const std::string& event, const Json& details) {
    loaded_ |= event == "Page.loadEventFired";
    const bool fetches = event == "Network.requestWillBeSent" && details["type"] != "Document";
    if (fetches || event == "Log.entryAdded" || event == "Runtime.consoleAPICalled" ||
        event == "Runtime.exceptionThrown" || event == "Page.javascriptDialogOpening") {
      problems_.push_back(event + " " + details.dump());
    }
  }

  pid_t process_ = 0;
  int socket_ = -1;
  int last_call_id_ = 0;
  std::string session_;
  std::string receive_buffer_;
  bool loaded_ = false;
  std::vector<std::string> problems_;
};

}  // namespace moonquake::reports
