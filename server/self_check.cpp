#include "server/self_check.h"

#include <fmt/core.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include <array>
#include <memory>
#include <system_error>

#include "pixeltrack/error.h"

namespace pixeltrack {
namespace {

using namespace std::string_literals;

/// The start of a connection, and one call with an empty request. See RFC 9113 for the frames, and RFC 7541 for the
/// headers. All lengths here are below 127, and so take one byte.
std::string call_of_server_live() {
  enum Type : char { kData = 0, kHeaders = 1, kSettings = 4 };
  enum Flags : char { kNoFlags = 0, kEndOfStream = 1, kEndOfHeaders = 4 };
  const auto frame = [](Type type, Flags flags, char stream, const std::string& payload) {
    return std::string{0, 0, static_cast<char>(payload.size()), type, flags, 0, 0, 0, stream} + payload;
  };
  const auto counted = [](const std::string& text) { return static_cast<char>(text.size()) + text; };
  const std::string headers = "\x83\x86"s +  // the method POST and the scheme http
                              "\x04" + counted("/inference.GRPCInferenceService/ServerLive") +  // the path
                              "\x01" + counted("pixeltrack") +                                  // the authority
                              "\x0f\x10" + counted("application/grpc") +                        // the content-type
                              '\0' + counted("te") + counted("trailers");
  return "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(kSettings, kNoFlags, 0, "") +
         frame(kHeaders, kEndOfHeaders, 1, headers) + frame(kData, kEndOfStream, 1, std::string(5, '\0'));
}

}  // namespace

SelfCheck::SelfCheck(const Address& address) : address_(address), socket_(connect_to_listener(address)) {
  if (socket_.descriptor() >= 0) return;
  throw Error(fmt::format("the server cannot connect to its own address `{}`: {}.", address.text(),
                          std::generic_category().message(errno)));
}

void SelfCheck::call(bool tls, std::chrono::seconds patience) const {
  const timeval limit = {patience.count(), 0};
  setsockopt(socket_.descriptor(), SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit));
  // Closing with a reset frees the connection's place at once.
  const linger at_once = {1, 0};
  setsockopt(socket_.descriptor(), SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));

  std::unique_ptr<BIO, void (*)(BIO*)> link(BIO_new_socket(socket_.descriptor(), BIO_NOCLOSE), &BIO_free_all);
  const auto require = [&](bool holds, std::string_view step) {
    if (holds) return;
    ERR_clear_error();
    const std::string cause = BIO_should_retry(link.get()) != 0
                                  ? fmt::format("no answer came in {} s", patience.count())
                                  : "the connection was closed";
    throw Error(fmt::format("gRPC fails the server's own {} on `{}`: {}.", step, address_.text(), cause));
  };
  if (tls) {
    const std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> context(SSL_CTX_new(TLS_client_method()), &SSL_CTX_free);
    constexpr std::array<unsigned char, 3> kHttp2 = {2, 'h', '2'};
    SSL_CTX_set_alpn_protos(context.get(), kHttp2.data(), kHttp2.size());
    // This suspends the handshake when a certificate is asked for. Going on without one would log a failure.
    SSL_CTX_set_cert_cb(
        context.get(), [](SSL* /*session*/, void* /*data*/) { return -1; }, nullptr);
    link.reset(BIO_push(BIO_new_ssl(context.get(), 1), link.release()));
    const bool shaken = BIO_do_handshake(link.get()) == 1;
    if (!shaken && BIO_should_io_special(link.get()) != 0) return;
    require(shaken, "handshake");
  }
  const std::string request = call_of_server_live();
  require(BIO_write(link.get(), request.data(), static_cast<int>(request.size())) > 0, "call");
  // The reply is a message of 2 bytes that is not compressed, in which field 1 is true.
  for (std::string answer; answer.find("\0\0\0\0\x02\x08\x01"s) == std::string::npos;) {
    std::array<char, 1024> buffer = {};
    const int count = BIO_read(link.get(), buffer.data(), buffer.size());
    require(count > 0, "call");
    answer.append(buffer.data(), count);
  }
}

}  // namespace pixeltrack
