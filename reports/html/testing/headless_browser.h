// A headless Chromium with one tab and no network, driven by the DevTools protocol over a socket
// pair. Any failure is a std::runtime_error.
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

class Browser {
 public:
  using Json = nlohmann::json;

  /// There is no chromium in PATH.
  struct Absent : std::exception {};

  /// `profile` is a folder that it may fill.
  explicit Browser(const std::string& profile) {
    // Its sandbox does not start as root, nor in most containers.
    start({"chromium", "--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage",
           "--disable-background-networking", "--disable-component-update", "--no-proxy-server",
           "--host-resolver-rules=MAP * ~NOTFOUND", "--log-level=3", "--remote-debugging-pipe",
           "--user-data-dir=" + profile, "about:blank"});
    const Json tab = call("Target.createTarget", {{"url", "about:blank"}})["targetId"];
    session_ = call("Target.attachToTarget", {{"targetId", tab}, {"flatten", true}})["sessionId"];
    for (const std::string domain : {"Page", "Runtime", "Log", "Network"}) call(domain + ".enable");
  }

  Browser(const Browser&) = delete;
  Browser& operator=(const Browser&) = delete;

  /// Chromium exits when the socket closes.
  ~Browser() {
    close(socket_);
    waitpid(process_, nullptr, 0);
  }

  Json call(const std::string& method, const Json& parameters = Json::object()) {
    Json request = {{"id", ++calls_}, {"method", method}, {"params", parameters}};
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

  /// The value of a JavaScript expression, or of the promise that it gives.
  Json evaluate(const std::string& expression) {
    Json reply =
        call("Runtime.evaluate",
             {{"expression", expression}, {"returnByValue", true}, {"awaitPromise", true}});
    if (reply.contains("exceptionDetails")) {
      throw std::runtime_error(expression + ": " + reply["exceptionDetails"].dump());
    }
    return reply["result"]["value"];
  }

  /// Whatever reached the console, uncaught exceptions, dialogs, and requests beyond the page.
  const std::vector<std::string>& complaints() const { return complaints_; }

 private:
  void start(std::vector<std::string> words) {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
      throw std::runtime_error("no socket pair");
    }
    std::vector<char*> arguments(words.size() + 1);
    for (std::size_t i = 0; i < words.size(); ++i) arguments[i] = words[i].data();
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
    if (error == ENOENT) throw Absent();
    throw std::runtime_error("cannot start " + words[0]);
  }

  Json receive() {
    while (unread_.find('\0') == std::string::npos) {
      std::array<char, 1 << 16> piece{};
      const ssize_t size = read(socket_, piece.data(), piece.size());
      if (size <= 0) throw std::runtime_error("Chromium has gone");
      unread_.append(piece.data(), size);
    }
    const std::size_t end = unread_.find('\0');
    Json message = Json::parse(unread_.substr(0, end));
    unread_.erase(0, end + 1);
    notice(message.value("method", ""), message["params"]);
    return message;
  }

  void notice(const std::string& event, const Json& details) {
    loaded_ |= event == "Page.loadEventFired";
    const bool fetches = event == "Network.requestWillBeSent" && details["type"] != "Document";
    if (fetches || event == "Log.entryAdded" || event == "Runtime.consoleAPICalled" ||
        event == "Runtime.exceptionThrown" || event == "Page.javascriptDialogOpening") {
      complaints_.push_back(event + " " + details.dump());
    }
  }

  pid_t process_ = 0;
  int socket_ = -1;
  int calls_ = 0;
  std::string session_;
  std::string unread_;
  bool loaded_ = false;
  std::vector<std::string> complaints_;
};

}  // namespace moonquake::reports
