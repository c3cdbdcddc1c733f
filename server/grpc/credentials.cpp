// This uses gRPC's C interface, whose credentials can check a token without TLS. The C++ credentials cannot.
#include "server/grpc/credentials.h"

#include <grpc/grpc_security.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/security/server_credentials.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <strings.h>

#include <algorithm>
#include <array>
#include <stdexcept>
#include <utility>

#if __has_include(<grpc/credentials.h>)
#include <grpc/credentials.h>
#endif

namespace pixeltrack {
namespace {

#if __has_include(<grpc/credentials.h>)
/// Takes over credentials of the C interface. The release of gRPC that has that header also has this constructor.
class CoreCredentials final : public grpc::ServerCredentials {
 public:
  explicit CoreCredentials(grpc_server_credentials* core) : grpc::ServerCredentials(core) {}
};
#else
/// Takes over credentials of the C interface.
class CoreCredentials final : public grpc::ServerCredentials {
 public:
  explicit CoreCredentials(grpc_server_credentials* core) : core_(core) {}
  ~CoreCredentials() override { grpc_server_credentials_release(core_); }

 private:
  void SetAuthMetadataProcessor(const std::shared_ptr<grpc::AuthMetadataProcessor>& /*processor*/) override {
    throw std::logic_error("these credentials have their own check");
  }
  int AddPortToServer(const std::string& address, grpc_server* server) override {
    return grpc_server_add_http2_port(server, address.c_str(), core_);
  }

  grpc_server_credentials* core_;
};
#endif

std::string_view text_of(const grpc_slice& slice) {
  return {reinterpret_cast<const char*>(GRPC_SLICE_START_PTR(slice)), GRPC_SLICE_LENGTH(slice)};
}

/// Probes need no token, since they tell no more than whether the server is up.
bool is_probe(std::string_view method) {
  return method.starts_with("/grpc.health.v1.Health/") || method == "/inference.GRPCInferenceService/ServerLive" ||
         method == "/inference.GRPCInferenceService/ServerReady";
}

std::array<unsigned char, SHA256_DIGEST_LENGTH> digest(std::string_view text) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> sum;
  SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), sum.data());
  return sum;
}

}  // namespace

/// What gRPC calls. The first argument of each is the `Credentials`.
struct Credentials::Callbacks {
  /// Runs when the port is added, and before each handshake.
  static grpc_ssl_certificate_config_reload_status fetch_certificates(void* self,
                                                                      grpc_ssl_server_certificate_config** config) {
    Credentials& credentials = *static_cast<Credentials*>(self);
    const std::lock_guard lock(credentials.mutex_);
    if (std::exchange(credentials.grpc_has_certificates_, true)) return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_UNCHANGED;
    const Access& access = credentials.access_;
    const grpc_ssl_pem_key_cert_pair pair = {access.key.c_str(), access.certificate.c_str()};
    // gRPC 1.51 insists on authorities here, even if it asks for no client's certificate and so never uses them.
    const std::string& authorities = access.is_mutual() ? access.client_authorities : access.certificate;
    *config = grpc_ssl_server_certificate_config_create(authorities.c_str(), &pair, 1);
    return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_NEW;
  }

  static void check_token(void* self, grpc_auth_context* /*context*/, const grpc_metadata* metadata, std::size_t count,
                          grpc_process_auth_metadata_done_cb done, void* call) {
    const Credentials& credentials = *static_cast<Credentials*>(self);
    const auto admits = [&](const grpc_metadata& entry) {
      constexpr std::string_view kScheme = "Bearer ";
      const std::string_view key = text_of(entry.key);
      const std::string_view value = text_of(entry.value);
      if (key == ":path") return is_probe(value);
      return key == "authorization" && value.size() > kScheme.size() &&
             // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): both have that many letters
             strncasecmp(value.data(), kScheme.data(), kScheme.size()) == 0 &&
             credentials.accepts(value.substr(kScheme.size()));
    };
    if (std::any_of(metadata, metadata + count, admits)) {
      return done(call, nullptr, 0, nullptr, 0, GRPC_STATUS_OK, nullptr);
    }
    credentials.on_refusal_();
    done(call, nullptr, 0, nullptr, 0, GRPC_STATUS_UNAUTHENTICATED, "the bearer token is missing or wrong");
  }
};

Credentials::Credentials(Access access, std::function<void()> on_refusal)
    : on_refusal_(std::move(on_refusal)), access_(std::move(access)) {}

std::shared_ptr<grpc::ServerCredentials> Credentials::for_grpc() {
  const std::lock_guard lock(mutex_);
  const auto demand = access_.is_mutual() ? GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY
                                          : GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE;
  grpc_server_credentials* const core = access_.has_tls()
                                            ? grpc_ssl_server_credentials_create_with_options(
                                                  grpc_ssl_server_credentials_create_options_using_config_fetcher(
                                                      demand, &Callbacks::fetch_certificates, this))
                                            : grpc_insecure_server_credentials_create();
  if (!access_.tokens.empty()) {
    grpc_server_credentials_set_auth_metadata_processor(core, {&Callbacks::check_token, nullptr, this});
  }
  return std::make_shared<CoreCredentials>(core);
}

void Credentials::replace(Access access) {
  const std::lock_guard lock(mutex_);
  access_ = std::move(access);
  grpc_has_certificates_ = false;
}

/// Tokens are compared by their digests, so that the time of the comparison reveals nothing of their content.
bool Credentials::accepts(std::string_view token) const {
  const auto given = digest(token);
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(access_.tokens, [&](const std::string& valid) {
    return CRYPTO_memcmp(given.data(), digest(valid).data(), given.size()) == 0;
  });
}

}  // namespace pixeltrack
