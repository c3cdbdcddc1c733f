#include "tests/client/proxy.h"

#include <stdexcept>

#include "tests/service/fixtures.h"

namespace pixeltrack::test {
namespace {

constexpr const char* kHaproxy = "/usr/sbin/haproxy";

}  // namespace

std::string unused_address() {
  return ClosedPort().address();
}

Route::Route(const std::array<std::string, 3>& servers, bool proxied)
    : servers_(proxied ? unused_address() : servers[0] + "," + servers[1] + "," + servers[2]) {
  if (!proxied) return;
  Process& proxy =
      proxy_.emplace(Words{"env", "PIXELTRACK_PROXY_LISTEN=" + servers_, "PIXELTRACK_PROXY_SERVER1=" + servers[0],
                           "PIXELTRACK_PROXY_SERVER2=" + servers[1], "PIXELTRACK_PROXY_SERVER3=" + servers[2], kHaproxy,
                           "-db", "-f", source_path("deploy/haproxy.cfg")});
  wait_until("the proxy answers", [&] {
    if (!proxy.running()) throw std::runtime_error("haproxy has ended: " + proxy.err());
    return run({program("client"), "info", "--server", servers_}).status == 0;
  });
}

void EitherRoute::SetUp() {
  if (GetParam() && !std::filesystem::exists(kHaproxy)) GTEST_SKIP() << "Debian's haproxy is not installed";
}

INSTANTIATE_TEST_SUITE_P(, EitherRoute, testing::Bool(),
                         [](const auto& test) { return test.param ? "ThroughHaproxy" : "Direct"; });

}  // namespace pixeltrack::test
