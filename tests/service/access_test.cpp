// TLS, clients' certificates and the token, on a real server process.
#include <gmock/gmock.h>

#include <cmath>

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

void copy_over(const std::string& from, const std::string& to) {
  write_file(to, read_file(from));
}

TEST(Access, AReloadRotatesTheTokenAndLeavesOpenCallsAlone) {
  const Sample sample(1);
  const std::filesystem::path file = sample.path() / "token";
  write_file(file, "old");
  ServerProcess server(sample.path(), "", {"--token-file", file});
  const Channel channel = open_channel(server.address());
  RawCall stream(channel, kStreamMethod, "Bearer old");
  EXPECT_EQ(stream.ask(request_for(1, {})).status(), v1::STATUS_OK);
  const auto accepted_after = [&](const std::string& content, int status) {
    write_file(file, content);
    EXPECT_EQ(server.reload().status, status) << content;
    Words accepted;
    for (const std::string token : {"old", "new", "third"}) {
      if (try_call(channel, kUnaryMethod, "Bearer " + token) == StatusCode::OK) accepted.push_back(token);
    }
    return accepted;
  };

  EXPECT_EQ(accepted_after("\xEF\xBB\xBFold \r\n\r\n new\r\n", 0), (Words{"old", "new"}));
  EXPECT_EQ(accepted_after("new\n", 0), Words{"new"});
  for (const char* bad : {"", "old\nnew\nthird", "old third"}) EXPECT_EQ(accepted_after(bad, 1), Words{"new"});
  EXPECT_EQ(stream.ask(request_for(2, {})).status(), v1::STATUS_OK);
  EXPECT_THAT(server.process().err(), AllOf(HasSubstr("with two tokens"), Not(HasSubstr("third"))));
  EXPECT_TRUE(std::isinf(server.metric("pixeltrack_certificate_remaining_seconds")));
}

TEST(Access, AReloadTakesNewCertificatesOrElseKeepsTheOld) {
  const Sample sample(1);
  const Identity first;
  const Identity second("IP:127.0.0.1", 30);
  const Identity in_force;
  const std::string authority = in_force.folder / "authority.pem";
  const auto install = [&](const Identity& certified, const Identity& keyed) {
    copy_over(certified.certificate, in_force.certificate);
    copy_over(certified.certificate, authority);
    copy_over(keyed.key, in_force.key);
  };
  install(first, first);
  ServerProcess server(sample.path(), "",
                       {"--tls-cert", in_force.certificate, "--tls-key", in_force.key, "--tls-client-ca", authority});
  const auto days_left = [&] { return server.metric("pixeltrack_certificate_remaining_seconds") / 86400; };
  RawCall stream(tls_channel(server, first, &first), kStreamMethod);
  EXPECT_EQ(stream.ask(request_for(1, {})).status(), v1::STATUS_OK);

  install(second, first);
  EXPECT_THAT(server.reload(), ends_with_error(1, "refused"));
  EXPECT_EQ(try_call(tls_channel(server, first, &first)), StatusCode::OK);
  EXPECT_NEAR(days_left(), 2, 0.01);

  install(second, second);
  EXPECT_EQ(server.reload().status, 0);
  EXPECT_EQ(try_call(tls_channel(server, second, &second)), StatusCode::OK);
  EXPECT_EQ(try_call(tls_channel(server, first, &second)), StatusCode::UNAVAILABLE);
  EXPECT_EQ(try_call(tls_channel(server, second, &first)), StatusCode::UNAVAILABLE);
  EXPECT_NEAR(days_left(), 30, 0.01);
  EXPECT_EQ(stream.ask(request_for(2, {})).status(), v1::STATUS_OK);
}

TEST(Access, AReloadCannotTurnTheTokenOnOrOff) {
  const Sample sample(1);
  write_file(sample.path() / "token", "word");
  ServerProcess server(sample.path(), "server.token_file = '" + (sample.path() / "token").string() + "'");
  write_file(server.settings_file(), "");
  EXPECT_EQ(server.reload().status, 1);
  EXPECT_THAT(server.process().err(), HasSubstr("it takes a restart to go from plain text with a token to"));
  EXPECT_EQ(try_call(open_channel(server.address())), StatusCode::UNAUTHENTICATED);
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

TEST(Access, ACertificateThatHasExpiredIsRefusedWhereverItStandsInTheChain) {
  const Identity valid;
  const std::string expired = valid.folder / "expired.pem";
  const std::string chain = valid.folder / "chain.pem";
  ASSERT_EQ(
      run({"openssl", "x509", "-in", valid.certificate, "-signkey", valid.key, "-days", "-1", "-out", expired}).status,
      0);
  write_file(chain, read_file(valid.certificate) + read_file(expired));
  EXPECT_THAT(check_access({"--tls-cert", expired, "--tls-key", valid.key}),
              ends_with_error(1, expired + ": the certificate expired at 20"));
  EXPECT_THAT(check_access({"--tls-cert", chain, "--tls-key", valid.key}),
              ends_with_error(1, "certificate 2 of the chain expired at 20"));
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
