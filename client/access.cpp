#include "client/access.h"

#include <fmt/core.h>
#include <grpcpp/client_context.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>
#include <openssl/err.h>
#include <openssl/pem.h>

#include <cctype>

#include "engine/system/text_file.h"
#include "proto/local_socket.h"
#include "proto/transport.h"

namespace pixeltrack::client {
namespace {

void expect_in(const std::filesystem::path& path, bool holds, std::string_view cause) {
  ERR_clear_error();
  if (!holds) throw Error(fmt::format("{}: {}", path.string(), cause));
}

/// The first object in `text`, or null. An encrypted key must not prompt for its password.
template <class T>
auto parse_pem(const std::string& text, T* (*read)(BIO*, T**, pem_password_cb*, void*), void (*release)(T*)) {
  const std::unique_ptr<BIO, int (*)(BIO*)> source(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())),
                                                   &BIO_free);
  const auto no_password = [](char* /*buffer*/, int /*size*/, int /*writing*/, void* /*data*/) { return -1; };
  return std::unique_ptr<T, void (*)(T*)>(read(source.get(), nullptr, no_password, nullptr), release);
}

// The files are checked here, since gRPC would not say which is wrong, and would try again for ever.
std::string read_certificates(const std::filesystem::path& path) {
  if (path.empty()) return "";
  std::string text = read_text_file(path);
  expect_in(path, parse_pem(text, &PEM_read_bio_X509, &X509_free) != nullptr, "it holds no certificate in PEM form.");
  return text;
}

std::string read_key(const std::filesystem::path& path, const std::string& certificate) {
  if (path.empty() != certificate.empty()) throw Error("mutual TLS needs both a certificate and its key.");
  if (path.empty()) return "";
  std::string text = read_text_file(path);
  const auto key = parse_pem(text, &PEM_read_bio_PrivateKey, &EVP_PKEY_free);
  expect_in(path, key != nullptr, "it holds no unencrypted private key in PEM form.");
  expect_in(path, X509_check_private_key(parse_pem(certificate, &PEM_read_bio_X509, &X509_free).get(), key.get()) == 1,
            "the key does not belong to the certificate.");
  return text;
}

/// gRPC takes an address as a URI, in which some of a path's characters would have a meaning.
std::string as_uri(const std::string& address) {
  const std::optional<std::string> path = unix_path(address);
  if (!path) return (address.starts_with('[') ? "ipv6:" : "ipv4:") + address;
  std::string uri(kUnixScheme);
  for (const unsigned char letter : *path) {
    uri += std::isalnum(letter) != 0 || letter == '/' || letter == '.' ? fmt::format("{:c}", letter)
                                                                       : fmt::format("%{:02X}", letter);
  }
  return uri;
}

}  // namespace

Access::Access(const Client::Options& options)
    : tls_(options.tls || !options.tls_ca.empty() || !options.tls_cert.empty() || !options.tls_server_name.empty()),
      authorities_(read_certificates(options.tls_ca)),
      certificate_(read_certificates(options.tls_cert)),
      key_(read_key(options.tls_key, certificate_)),
      server_name_(options.tls_server_name),
      token_(options.token_file.empty() ? "" : read_token(options.token_file)) {
  turn_off_lock_tracking();
}

std::shared_ptr<grpc::Channel> Access::connect(const Target& target) const {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  // $http_proxy is meant for downloads, and gRPC would apply it even to loopback.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  // A shared connection would bring along gRPC's own back-off, which grows to two minutes.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // gRPC must not resend events behind our back.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  // A reply arrives in pieces, which end with each HTTP/2 frame. A column that lies across two pieces is copied.
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, 4 << 20);
  if (tls_) arguments.SetSslTargetNameOverride(server_name_.empty() ? target.host : server_name_);
  const auto credentials =
      tls_ ? grpc::SslCredentials(
                 {.pem_root_certs = authorities_, .pem_private_key = key_, .pem_cert_chain = certificate_})
           : grpc::InsecureChannelCredentials();
  return grpc::CreateCustomChannel(as_uri(target.address), credentials, arguments);
}

void Access::add_token(grpc::ClientContext& call) const {
  if (!token_.empty()) call.AddMetadata("authorization", "Bearer " + token_);
}

}  // namespace pixeltrack::client
