#include "server/http_server.h"

#include <civetweb.h>
#include <fmt/core.h>

#include <array>
#include <thread>

#include "engine/system/memory_cap.h"
#include "pixeltrack/error.h"

namespace pixeltrack {
namespace {

int answer(mg_connection* connection, void* user_data) {
  const auto& pages = *static_cast<const HttpServer::Pages*>(user_data);
  const mg_request_info& request = *mg_get_request_info(connection);
  const std::string_view method = request.request_method;
  const auto found = pages.find(request.local_uri != nullptr ? request.local_uri : "");
  Page page = {404, "not found\n"};
  if (found != pages.end()) page = method == "GET" || method == "HEAD" ? found->second() : Page{405, "use GET\n"};
  const std::string response =
      fmt::format("HTTP/1.1 {} {}\r\nContent-Type: {}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{}",
                  page.status, mg_get_response_code_text(connection, page.status), page.type, page.text.size(),
                  method == "HEAD" ? "" : page.text);
  mg_write(connection, response.data(), response.size());
  return page.status;
}

}  // namespace

HttpServer::HttpServer(Address address, std::string_view purpose, Pages pages)
    : address_(std::move(address)), pages_(std::move(pages)) {
  const std::string wanted = address_.text();
  // civetweb does not say why it fails. So first check the likely causes: listen on the address for a moment, and see
  // that there is memory for a thread.
  listen_on(address_, purpose);
  exit_if_memory_is_used_up();
  // A silent client holds one of the threads until the timeout.
  std::array<const char*, 7> options = {"listening_ports",    wanted.c_str(), "num_threads", "8",
                                        "request_timeout_ms", "2000"};
  const mg_callbacks callbacks = {};
  context_ = mg_start(&callbacks, nullptr, options.data());
  if (context_ == nullptr) {
    // Debian builds civetweb without IPv6.
    throw Error(fmt::format("cannot listen for {} on `{}`{}.", purpose, wanted,
                            wanted.starts_with('[') ? ": give an IPv4 address" : ""));
  }
  mg_set_request_handler(context_, "**", answer, &pages_);
  mg_server_port port = {};
  mg_get_server_ports(context_, 1, &port);
  address_.port = port.port;
}

HttpServer::~HttpServer() {
  // civetweb notices that it should stop only when a connection comes, or else after up to 2 s. So keep connecting.
  const std::jthread waker([this](const std::stop_token& stopped) {
    do {
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    } while (!stopped.stop_requested() && connect_to_listener(address_).descriptor() >= 0);
  });
  mg_stop(context_);
}

}  // namespace pixeltrack
