#include "server/grpc/access.h"

#include <fmt/core.h>
#include <grpc/grpc_security.h>
#include <grpcpp/security/server_credentials.h>
#include <openssl/crypto.h>
#include <openssl/err.h>
#include <openssl/sha.h>
#include <openssl/ssl.h>
#include <strings.h>

#include <algorithm>
#include <array>
#include <stdexcept>
#include <utility>

#include "engine/system/text_file.h"
#include "pixeltrack/error.h"

namespace pixeltrack {
namespace {

/// Checks the files with OpenSSL, since gRPC would not say which file is wrong, and would start all the same.
void check_tls_files(const ServerSettings& settings) {
  const std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> context(SSL_CTX_new(TLS_server_method()), &SSL_CTX_free);
  SSL_CTX* const tls = context.get();
  // Without this callback, OpenSSL would prompt for the password of an encrypted key.
  SSL_CTX_set_default_passwd_cb(tls, [](char* /*buffer*/, int /*size*/, int /*writing*/, void* /*data*/) { return 0; });
  const auto require = [](bool holds, const std::string& path, std::string_view content) {
    if (holds) return;
    const char* reason = ERR_reason_error_string(ERR_get_error());
    ERR_clear_error();
    throw Error(fmt::format("{}: it must hold {}, as PEM ({}).", path, content, reason ? reason : "it does not"));
  };
  require(SSL_CTX_use_certificate_chain_file(tls, settings.tls_cert.c_str()) == 1, settings.tls_cert,
          "the server's certificate");
  require(SSL_CTX_use_PrivateKey_file(tls, settings.tls_key.c_str(), SSL_FILETYPE_PEM) == 1 &&
              SSL_CTX_check_private_key(tls) == 1,
          settings.tls_key, "the unencrypted private key of the server's certificate");
  require(settings.tls_client_ca.empty() || SSL_CTX_load_verify_file(tls, settings.tls_client_ca.c_str()) == 1,
          settings.tls_client_ca, "the certificates of authorities");
}

std::string_view text_of(const grpc_slice& slice) {
  return {reinterpret_cast<const char*>(GRPC_SLICE_START_PTR(slice)), GRPC_SLICE_LENGTH(slice)};
}

/// Probes need no token, since they tell no more than whether the server is up.
bool is_probe(std::string_view method) {
  return method.starts_with("/grpc.health.v1.Health/") || method == "/inference.GRPCInferenceService/ServerLive" ||
         method == "/inference.GRPCInferenceService/ServerReady";
}

class TokenCheck {
 public:
  TokenCheck(std::string_view token, std::function<void()> on_refusal)
      : expected_(digest(token)), on_refusal_(std::move(on_refusal)) {}

  static void process(void* self, grpc_auth_context* /*context*/, const grpc_metadata* metadata, std::size_t count,
                      grpc_process_auth_metadata_done_cb done, void* call) {
    const TokenCheck& check = *static_cast<TokenCheck*>(self);
    if (std::any_of(metadata, metadata + count, [&](const grpc_metadata& entry) { return check.admits(entry); })) {
      return done(call, nullptr, 0, nullptr, 0, GRPC_STATUS_OK, nullptr);
    }
    check.on_refusal_();
    done(call, nullptr, 0, nullptr, 0, GRPC_STATUS_UNAUTHENTICATED, "the bearer token is missing or wrong");
  }

  static void destroy(void* self) { delete static_cast<TokenCheck*>(self); }

 private:
  using Digest = std::array<unsigned char, SHA256_DIGEST_LENGTH>;

  /// Tokens are compared by their digests, so that the time of the comparison does not reveal even the token's length.
  static Digest digest(std::string_view text) {
    Digest sum;
    SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), sum.data());
    return sum;
  }

  /// Whether this one entry of a call's metadata lets the call in: it is the path of a probe, or the right token.
  bool admits(const grpc_metadata& entry) const {
    constexpr std::string_view kScheme = "Bearer ";
    const std::string_view key = text_of(entry.key);
    const std::string_view value = text_of(entry.value);
    if (key == ":path") return is_probe(value);
    return key == "authorization" && value.size() > kScheme.size() &&
           // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): both have that many letters
           strncasecmp(value.data(), kScheme.data(), kScheme.size()) == 0 &&
           CRYPTO_memcmp(digest(value.substr(kScheme.size())).data(), expected_.data(), expected_.size()) == 0;
  }

  Digest expected_;
  std::function<void()> on_refusal_;
};

/// Wraps credentials of gRPC's C interface. Those can check a token without TLS, which the C++ credentials cannot.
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

}  // namespace

Access::Access(const ServerSettings& settings, const Address& address) {
  const bool tls = !settings.tls_cert.empty();
  if (tls == settings.tls_key.empty()) throw Error("TLS needs both --tls-cert and --tls-key.");
  if (!tls && !settings.tls_client_ca.empty()) throw Error("--tls-client-ca needs --tls-cert and --tls-key.");
  if (address.is_unix() && (tls || !settings.token_file.empty())) {
    throw Error(
        fmt::format("`{}` takes neither TLS nor a token: access follows the socket's permissions.", address.text()));
  }
  if (!tls && !settings.insecure && !address.is_loopback() && !address.is_unix()) {
    throw Error(fmt::format("`{}` is beyond loopback. Give --tls-cert and --tls-key, or --insecure for plain text.",
                            address.text()));
  }
  if (tls) {
    certificate_ = read_text_file(settings.tls_cert);
    key_ = read_text_file(settings.tls_key);
    if (!settings.tls_client_ca.empty()) client_authorities_ = read_text_file(settings.tls_client_ca);
    check_tls_files(settings);
  }
  if (!settings.token_file.empty()) token_ = read_token(settings.token_file);
}

std::shared_ptr<grpc::ServerCredentials> Access::credentials(std::function<void()> on_refusal) const {
  const bool mutual = !client_authorities_.empty();
  grpc_ssl_pem_key_cert_pair pair = {key_.c_str(), certificate_.c_str()};
  grpc_server_credentials* core = key_.empty() ? grpc_insecure_server_credentials_create()
                                               : grpc_ssl_server_credentials_create_ex(
                                                     mutual ? client_authorities_.c_str() : nullptr, &pair, 1,
                                                     mutual ? GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY
                                                            : GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE,
                                                     nullptr);
  if (!token_.empty()) {
    grpc_server_credentials_set_auth_metadata_processor(
        core, {&TokenCheck::process, &TokenCheck::destroy, new TokenCheck(token_, std::move(on_refusal))});
  }
  // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): gRPC calls TokenCheck::destroy
  return std::make_shared<CoreCredentials>(core);
}

std::string Access::describe() const {
  const char* tls = client_authorities_.empty() ? "TLS" : "mutual TLS";
  return fmt::format("{} {} a token", key_.empty() ? "plain text" : tls, token_.empty() ? "without" : "with");
}

}  // namespace pixeltrack
