#pragma once

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <functional>
#include <mutex>
#include <thread>

#include "dtengine/text.h"
#include "engine/distributed/sockets.h"

namespace dtengine::test {

/// An HTTP server on the loopback address, for one request at a time.
class WebServer {
 public:
  /// From a request, with its headers and its body, to the whole response.
  using Handler = std::function<std::string(const std::string&)>;

  explicit WebServer(Handler handler)
      : handler_(std::move(handler)), thread_(std::bind_front(&WebServer::serve, this)) {}

  std::string address() const { return concat("http://127.0.0.1:", listener_.port); }
  std::vector<std::string> requests() const {
    const std::scoped_lock lock(mutex_);
    return requests_;
  }

  /// Runs `action` between requests, so that it may change what the handler reads.
  void change(const std::function<void()>& action) const {
    const std::scoped_lock lock(mutex_);
    action();
  }

  static std::string response(int status, const std::string& body, const std::string& headers = "") {
    return concat("HTTP/1.1 ", status, " X\r\nConnection: close\r\n", headers,
                  "Content-Length: ", body.size(), "\r\n\r\n", body);
  }

 private:
  void serve(const std::stop_token& stop) {
    for (pollfd waiting{.fd = listener_.socket, .events = POLLIN}; !stop.stop_requested();) {
      if (poll(&waiting, 1, 20) <= 0) continue;
      const int client = accept(listener_.socket, nullptr, nullptr);
      std::string request;
      for (char letter = 0; !request.ends_with("\r\n\r\n") && read(client, &letter, 1) == 1;)
        request += letter;
      constexpr std::string_view kLength = "\r\nContent-Length: ";
      if (const size_t length = request.find(kLength); length != std::string::npos) {
        std::string body(std::stoul(request.substr(length + kLength.size())), '\0');
        if (!body.empty()) recv(client, body.data(), body.size(), MSG_WAITALL);
        request += body;
      }
      const std::scoped_lock lock(mutex_);
      const std::string answer = handler_(requests_.emplace_back(request));
      send(client, answer.data(), answer.size(), MSG_NOSIGNAL);
      close(client);
    }
    close(listener_.socket);
  }

  Handler handler_;
  Listener listener_ = listen_on_loopback(0);
  mutable std::mutex mutex_;
  std::vector<std::string> requests_;
  std::jthread thread_;
};

}  // namespace dtengine::test
