#pragma once

#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <functional>
#include <map>
#include <mutex>
#include <sstream>
#include <thread>

#include "helpers.hpp"

namespace kiln::test::weights {

struct Request {
  std::string method;
  std::string path;
  std::map<std::string, std::string> headers;

  /// Empty if there is no such header.
  std::string header(const std::string& name) const { return headers.contains(name) ? headers.at(name) : ""; }
};

struct Reply {
  int status = 200;
  std::map<std::string, std::string> headers = {};
  std::string body = {};
  std::size_t cut_after = std::string::npos;  ///< The connection closes after so many bytes of the body.
};

/// An HTTP server on a free port of 127.0.0.1. It answers one request at a time, on a thread of its own.
class LocalServer {
 public:
  using Handler = std::function<Reply(const Request&)>;

  explicit LocalServer(Handler handler)
      : handler_(std::move(handler)), listener_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
    setenv("no_proxy", "127.0.0.1", 1);
    sockaddr_in address{};
    address.sin_family = AF_INET;
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    socklen_t size = sizeof address;
    REQUIRE(bind(listener_, reinterpret_cast<sockaddr*>(&address), size) == 0);
    REQUIRE(listen(listener_, 16) == 0);
    REQUIRE(getsockname(listener_, reinterpret_cast<sockaddr*>(&address), &size) == 0);
    url_ = fmt::format("http://127.0.0.1:{}", ntohs(address.sin_port));
    thread_ = std::thread([this] { serve(); });
  }

  ~LocalServer() {
    shutdown(listener_, SHUT_RDWR);
    thread_.join();
    close(listener_);
  }
  LocalServer(const LocalServer&) = delete;
  LocalServer& operator=(const LocalServer&) = delete;

  const std::string& url() const { return url_; }

  void answer_with(Handler handler) {
    const std::scoped_lock lock(mutex_);
    handler_ = std::move(handler);
  }

  /// Those since the last call.
  std::vector<Request> take_requests() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(requests_, {});
  }

 private:
  void serve() {
    for (int client = 0; (client = accept(listener_, nullptr, nullptr)) >= 0; close(client)) {
      const Request request = receive(client);
      const std::string bytes = encode(answer(request), request.method == "HEAD");
      send(client, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    }
  }

  Reply answer(const Request& request) {
    const std::scoped_lock lock(mutex_);
    requests_.push_back(request);
    return handler_(request);
  }

  static Request receive(int client) {
    std::string bytes;
    for (std::array<char, 4096> piece{}; !bytes.ends_with("\r\n\r\n");) {
      const ssize_t count = recv(client, piece.data(), piece.size(), 0);
      if (count <= 0) break;
      bytes.append(piece.data(), static_cast<std::size_t>(count));
    }
    std::istringstream lines(bytes);
    Request request;
    std::string version;
    lines >> request.method >> request.path >> version;
    for (std::string name, value;
         std::getline(lines >> std::ws, name, ':') && std::getline(lines >> std::ws, value, '\r');)
      request.headers[name] = value;
    return request;
  }

  static std::string encode(const Reply& reply, bool omits_body) {
    std::string bytes = fmt::format("HTTP/1.1 {} Reply\r\nConnection: close\r\nContent-Length: {}\r\n", reply.status,
                                    reply.body.size());
    for (const auto& [name, value] : reply.headers) bytes += fmt::format("{}: {}\r\n", name, value);
    return bytes + "\r\n" + reply.body.substr(0, omits_body ? 0 : reply.cut_after);
  }

  Handler handler_;
  int listener_;
  std::string url_;
  std::mutex mutex_;
  std::vector<Request> requests_;
  std::thread thread_;
};

}  // namespace kiln::test::weights
