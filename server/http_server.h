// A small HTTP server, on civetweb, for the metrics and the probes of health.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "server/address.h"

struct mg_context;

namespace pixeltrack {

struct Page {
  int status = 200;
  std::string text;
  const char* type = "text/plain; charset=utf-8";
};

class HttpServer {
 public:
  /// For each path, the function that makes its page. The functions are called on the HTTP server's own threads.
  using Pages = std::map<std::string, std::function<Page()>>;

  /// Starts to serve, or throws `Error`. `purpose`, such as "metrics", names the listener in that error.
  HttpServer(Address address, std::string_view purpose, Pages pages);
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  ~HttpServer();

  /// The address that it listens on. If port 0 was asked for, this has the port that the system chose.
  const Address& address() const { return address_; }

 private:
  Address address_;
  Pages pages_;
  mg_context* context_ = nullptr;
};

}  // namespace pixeltrack
