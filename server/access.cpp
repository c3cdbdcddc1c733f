#include "server/access.h"

#include <fmt/core.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <memory>

#include "engine/system/text_file.h"
#include "pixeltrack/error.h"

namespace pixeltrack {
namespace {

/// Returns the end of the certificate's validity. Throws `Error` if it is not valid now, since every client would
/// refuse it while the server looked healthy.
std::chrono::sys_seconds end_of_validity(const X509* certificate, const std::string& path, std::string_view which) {
  const auto fail = [&](std::string_view verb, const std::tm& time) {
    std::array<char, 32> text = {};
    std::strftime(text.data(), text.size(), "%F %T", &time);
    throw Error(fmt::format("{}: {} {} {} UTC.", path, which, verb, text.data()));
  };
  std::tm begin = {};
  std::tm end = {};
  ASN1_TIME_to_tm(X509_get0_notBefore(certificate), &begin);
  ASN1_TIME_to_tm(X509_get0_notAfter(certificate), &end);
  const std::time_t now = std::chrono::system_clock::to_time_t(std::chrono::system_clock::now());
  if (timegm(&end) <= now) fail("expired at", end);
  if (timegm(&begin) > now) fail("is not valid until", begin);
  return std::chrono::sys_seconds(std::chrono::seconds(timegm(&end)));
}

/// Checks the files with OpenSSL, since gRPC would not say which file is wrong, and would start all the same. Returns
/// when the first certificate of the chain expires.
std::chrono::sys_seconds check_tls_files(const ServerSettings& settings) {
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

  std::chrono::sys_seconds first = end_of_validity(SSL_CTX_get0_certificate(tls), settings.tls_cert, "the certificate");
  STACK_OF(X509)* chain = nullptr;
  SSL_CTX_get0_chain_certs(tls, static_cast<void*>(&chain));
  for (int i = 0; i < sk_X509_num(chain); ++i) {
    const std::string which = fmt::format("certificate {} of the chain", i + 2);
    first = std::min(first, end_of_validity(sk_X509_value(chain, i), settings.tls_cert, which));
  }
  return first;
}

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
    certificate = read_text_file(settings.tls_cert);
    key = read_text_file(settings.tls_key);
    if (!settings.tls_client_ca.empty()) client_authorities = read_text_file(settings.tls_client_ca);
    expiry = check_tls_files(settings);
  }
  if (!settings.token_file.empty()) tokens = read_tokens(settings.token_file);
}

void Access::expect_same_kind(const Access& next) const {
  if (has_tls() == next.has_tls() && is_mutual() == next.is_mutual() && tokens.empty() == next.tokens.empty()) return;
  throw Error(fmt::format("it takes a restart to go from {} to {}.", describe(), next.describe()));
}

std::string Access::describe() const {
  constexpr std::array kTokens = {"without a token", "with a token", "with two tokens"};
  const char* tls = is_mutual() ? "mutual TLS" : "TLS";
  return fmt::format("{} {}", has_tls() ? tls : "plain text", kTokens.at(tokens.size()));
}

}  // namespace pixeltrack
