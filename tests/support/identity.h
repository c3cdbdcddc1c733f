// Certificates for tests.
#pragma once

#include <stdexcept>
#include <string>

#include "tests/support/process.h"

namespace pixeltrack::test {

/// A new key, and a certificate that is its own authority.
struct Identity {
  explicit Identity(const std::string& names = "IP:127.0.0.1", int days = 2) {
    const Outcome made =
        run({"openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days",
             std::to_string(days), "-subj", "/CN=" + folder.path().filename().string(), "-addext",
             "subjectAltName=" + names, "-keyout", key, "-out", certificate});
    if (made.status != 0) throw std::runtime_error("openssl failed: " + made.err);
  }

  TemporaryFolder folder;
  std::string key = folder / "key.pem";
  std::string certificate = folder / "certificate.pem";
};

}  // namespace pixeltrack::test
