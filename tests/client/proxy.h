// Runs HAProxy for a test, with deploy/haproxy.cfg.
#pragma once

#include <gtest/gtest.h>

#include <array>
#include <optional>
#include <string>

#include "tests/support/process.h"

namespace pixeltrack::test {

/// An address on loopback on which nothing listens.
std::string unused_address();

/// The way to three servers: straight, or through a proxy that is ready for calls.
class Route {
 public:
  Route(const std::array<std::string, 3>& servers, bool proxied);

  /// As `--server` takes them.
  const std::string& servers() const { return servers_; }
  int streams() const { return proxy_ ? 6 : 1; }

 private:
  std::string servers_;
  std::optional<Process> proxy_;
};

/// The tests of this suite run once straight and once through the proxy.
class EitherRoute : public testing::TestWithParam<bool> {
 protected:
  void SetUp() override;
};

}  // namespace pixeltrack::test
