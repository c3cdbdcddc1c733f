// A few pages over plain HTTP.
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
  /// By path. They are called on the server's own threads.
  using Pages = std::map<std::string, std::function<Page()>>;

  /// Serves from now on, or throws `Error`, in which `purpose` names it.
  HttpServer(Address address, std::string_view purpose, Pages pages);
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  ~HttpServer();

  /// With the port that the system chose.
  const Address& address() const { return address_; }

 private:
  Address address_;
  Pages pages_;
  mg_context* context_ = nullptr;
};

}  // namespace pixeltrack
