// TLS, clients' certificates and the token, on a real server process.
#include <gmock/gmock.h>

#include "tests/service/expectations.h"
#include "tests/service/fixtures.h"
#include "tests/service/raw_call.h"
#include "tests/support/identity.h"

namespace pixeltrack::test {
namespace {

using grpc::StatusCode;
using testing::HasSubstr;
using testing::Not;

Channel tls_channel(const ServerProcess& server, const Identity& trusted, const Identity* own = nullptr) {
  return open_channel(server.address(),
                      grpc::SslCredentials({read_file(trusted.certificate), own ? read_file(own->key) : "",
                                            own ? read_file(own->certificate) : ""}));
}

StatusCode try_call(const Channel& channel, const char* method = kUnaryMethod, const std::string& authorization = "") {
  RawCall call(channel, method, authorization);
  call.write("");
  call.close_writes();
  call.read();
  return call.finish();
}

TEST(Access, TlsShutsOutPlainTextAndProvesWhoTheServerIs) {
  const Sample sample(1, 20);
  const Identity identity;
  const ServerProcess server(sample.path(), "", {"--tls-cert", identity.certificate, "--tls-key", identity.key});
  const Event event = {sample.events()[0].fragments()};

  EXPECT_EQ(try_call(open_channel(server.address())), StatusCode::UNAVAILABLE);
  EXPECT_EQ(try_call(tls_channel(server, Identity())), StatusCode::UNAVAILABLE);
  RawCall stream(tls_channel(server, identity), kStreamMethod);
  EXPECT_TRUE(decoded(stream.ask(request_for(1, event))) == sample.reconstruct(event));
}

TEST(Access, MutualTlsRefusesAMissingOrForeignCertificate) {
  const Sample sample(1);
  const Identity identity;
  const Identity member;
  const Identity stranger;
  write_file(sample.path() / "token", "word");
  const ServerProcess server(sample.path(), "",
                             {"--tls-cert", identity.certificate, "--tls-key", identity.key, "--tls-client-ca",
                              member.certificate, "--token-file", sample.path() / "token"});

  EXPECT_EQ(try_call(tls_channel(server, identity), kUnaryMethod, "Bearer word"), StatusCode::UNAVAILABLE);
  EXPECT_EQ(try_call(tls_channel(server, identity, &stranger), kUnaryMethod, "Bearer word"), StatusCode::UNAVAILABLE);
  EXPECT_EQ(try_call(tls_channel(server, identity, &member)), StatusCode::UNAUTHENTICATED);
  EXPECT_EQ(try_call(tls_channel(server, identity, &member), kUnaryMethod, "Bearer word"), StatusCode::OK);
  EXPECT_EQ(server.metric(events_series("ok")), 1);
}

TEST(Access, EveryCallButHealthNeedsTheTokenWhichIsShownNowhere) {
  const Sample sample(1);
  write_file(sample.path() / "token", "\xEF\xBB\xBF sesame-4711\r\n");
  ServerProcess server(sample.path(), "", {"--token-file", sample.path() / "token"});
  const Channel channel = open_channel(server.address());
  const char* const info_method = "/pixeltrack.v1.Reconstruction/GetInfo";

  int refused = 0;
  for (const char* method :
       {kUnaryMethod, kStreamMethod, kReflectionMethod, info_method, "/pixeltrack.v1.Reconstruction/GetStatus"}) {
    for (const char* wrong : {"", "Bearer", "Bearer sesame-471", "Bearer sesame-47111", "Digest sesame-4711"}) {
      EXPECT_EQ(try_call(channel, method, wrong), StatusCode::UNAUTHENTICATED) << method << " with " << wrong;
      ++refused;
    }
    EXPECT_EQ(try_call(channel, method, "Bearer sesame-4711"), StatusCode::OK) << method;
  }
  EXPECT_EQ(try_call(channel, kHealthMethod), StatusCode::OK);
  EXPECT_EQ(server.metric(R"(pixeltrack_refused_calls_total{reason="unauthenticated"})"), refused);
  EXPECT_EQ(server.metric(events_series("ok")), 2);

  RawCall info(channel, info_method, "bearer sesame-4711");
  info.write("");
  info.close_writes();
  EXPECT_THAT(info.read().value_or("") + scrape(server.metrics_port()) + server.process().err(),
              AllOf(HasSubstr("server.token_file"), Not(HasSubstr("sesame"))));
}

// --check-config applies the same rules as a start, and listens nowhere.
Outcome check_access(Words flags) {
  flags.emplace_back("--check-config");
  return run(server_command(flags));
}

TEST(Access, PlainTextBeyondLoopbackMustBeAskedFor) {
  const Identity identity;
  for (const char* address : {"0.0.0.0:0", "[::]:0", "192.0.2.1:0"}) {
    EXPECT_THAT(check_access({"--listen", address}), ends_with_error(1, "--insecure"));
  }
  EXPECT_EQ(check_access({"--listen", "0.0.0.0:0", "--insecure"}).status, 0);
  EXPECT_EQ(
      check_access({"--listen", "0.0.0.0:0", "--tls-cert", identity.certificate, "--tls-key", identity.key}).status, 0);
  EXPECT_EQ(check_access({"--listen", "[::1]:0", "--metrics", "0.0.0.0:0", "--health", "0.0.0.0:0"}).status, 0);
}

TEST(Access, AnUnusableFileIsNamed) {
  const Identity identity;
  const Identity other;
  const std::string blank = identity.folder / "blank";
  write_file(blank, " \n");
  const std::string& certificate = identity.certificate;
  EXPECT_THAT(check_access({"--tls-cert", certificate}), ends_with_error(1, "--tls-key"));
  EXPECT_THAT(check_access({"--tls-client-ca", certificate}), ends_with_error(1, "--tls-cert"));
  EXPECT_THAT(check_access({"--tls-cert", blank, "--tls-key", identity.key}), ends_with_error(1, blank));
  EXPECT_THAT(check_access({"--tls-cert", certificate, "--tls-key", other.key}), ends_with_error(1, other.key));
  EXPECT_THAT(check_access({"--tls-cert", certificate, "--tls-key", identity.key, "--tls-client-ca", blank}),
              ends_with_error(1, blank));
  EXPECT_THAT(check_access({"--token-file", blank}), ends_with_error(1, blank));
  EXPECT_THAT(check_access({"--token-file", identity.folder / "absent"}), ends_with_error(1, "absent"));
}

}  // namespace
}  // namespace pixeltrack::test
