// Certificates and tokens, against a real server.
#include <gmock/gmock.h>

#include "pixeltrack/client.h"
#include "tests/service/fixtures.h"
#include "tests/support/engine.h"
#include "tests/support/identity.h"

namespace pixeltrack::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

/// For a name, and for no address.
struct NamedIdentity : Identity {
  NamedIdentity() : Identity("DNS:localhost") {}
};

/// With an hour's patience, so that anything but a prompt answer is a hang.
Client::Reply try_event(Client::Options options) {
  options.outage_timeout = std::chrono::hours(1);
  Client client(options);
  std::future<Client::Reply> reply = client.submit({});
  EXPECT_EQ(reply.wait_for(std::chrono::minutes(1)), std::future_status::ready);
  { const Client closing = std::move(client); }
  return reply.get();
}

void expect_refusal(const Client::Options& options, const std::string& cause) {
  const Client::Reply reply = try_event(options);
  EXPECT_EQ(reply.failure, Client::Failure::kNoServer) << cause;
  EXPECT_THAT(reply.result.message, HasSubstr(cause));
}

TEST(ClientAccess, ChecksTheCertificateAgainstTheNameAndShowsItsOwn) {
  const Sample sample(1, 0);
  const NamedIdentity theirs;
  const NamedIdentity own;
  const NamedIdentity stranger;
  const ServerProcess server(
      sample.path(), "",
      {"--tls-cert", theirs.certificate, "--tls-key", theirs.key, "--tls-client-ca", own.certificate});
  const Client::Options good = {.servers = "localhost" + server.address().substr(server.address().find(':')),
                                .tls_ca = theirs.certificate,
                                .tls_cert = own.certificate,
                                .tls_key = own.key};
  const auto but = [&](const std::function<void(Client::Options&)>& change) {
    Client::Options options = good;
    change(options);
    return options;
  };

  EXPECT_EQ(try_event(good).result.message, "");
  EXPECT_EQ(run(replay_command(server.address(), sample.path(),
                               {"--tls-ca", theirs.certificate, "--tls-cert", own.certificate, "--tls-key", own.key,
                                "--tls-server-name", "localhost"}))
                .status,
            0);
  expect_refusal(but([&](auto& o) { o.servers = server.address(); }), "127.0.0.1 is not in peer certificate");
  expect_refusal(but([&](auto& o) { o.tls_server_name = "other"; }), "other is not in peer certificate");
  expect_refusal(but([&](auto& o) { o.tls_ca = stranger.certificate; }), "TLS fails");
  expect_refusal(but([&](auto& o) { o.tls_cert = o.tls_key = ""; }), "client certificate");
  expect_refusal(but([&](auto& o) { o.tls_cert = stranger.certificate, o.tls_key = stranger.key; }),
                 "client certificate");
  expect_refusal({.servers = good.servers}, "TLS");
  EXPECT_EQ(server.metric(events_series("ok")), 2);
}

TEST(ClientAccess, SendsTheTokenAndShowsItNowhere) {
  const Sample sample(1, 0);
  const std::filesystem::path right = sample.path() / "right";
  const std::filesystem::path token = sample.path() / "token";
  write_file(right, " sesame-1\n");
  write_file(token, "sesame-2");
  const ServerProcess server(sample.path(), "", {"--token-file", right});

  expect_refusal({.servers = server.address()}, "access is refused");
  expect_refusal({.servers = server.address(), .tls = true, .token_file = right}, "TLS");
  for (const Words& command : {replay_command(server.address(), sample.path(), {"--token-file"}),
                               Words{program("client"), "status", "--server", server.address(), "--token-file"}}) {
    const auto run_with = [command](const std::string& file) {
      Words words = command;
      words.push_back(file);
      return run(words);
    };
    const Outcome refused = run_with(token);
    EXPECT_EQ(refused.status, 1);
    EXPECT_THAT(refused.out + refused.err, AllOf(HasSubstr("access is refused"), Not(HasSubstr("sesame"))));
    EXPECT_EQ(run_with(right).status, 0);
  }

  Client client({.servers = server.address(), .token_file = token});
  EXPECT_EQ(client.submit({}).get().failure, Client::Failure::kNoServer);
  std::filesystem::rename(right, token);
  wait_until("the new token is in use", [&] { return client.submit({}).get().result.status == Status::kOk; });
}

TEST(ClientAccess, NamesAnUnusableFileWithoutQuotingIt) {
  const TemporaryFolder folder;
  const ClosedPort port;
  const std::filesystem::path file = folder / "secret";
  const auto expect_error = [&](Client::Options options, const std::string& cause) {
    options.servers = port.address();
    EXPECT_THAT([&] { const Client client(options); },
                testing::ThrowsMessage<Error>(AllOf(HasSubstr(cause), Not(HasSubstr("sesame")))));
  };
  expect_error({.token_file = file}, "secret: cannot open it");
  for (const char* token : {"", " \n", "sesame\nsesame", "sesame\xff"}) {
    write_file(file, token);
    expect_error({.token_file = file}, "secret: a token must be");
  }
  const NamedIdentity own;
  expect_error({.tls_ca = file}, "secret: it holds no certificate");
  expect_error({.tls_cert = own.certificate, .tls_key = file}, "secret: it holds no unencrypted private key");
  ASSERT_EQ(run({"openssl", "pkey", "-in", own.key, "-aes128", "-passout", "pass:sesame", "-out", file}).status, 0);
  expect_error({.tls_cert = own.certificate, .tls_key = file}, "secret: it holds no unencrypted private key");
  expect_error({.tls_cert = own.certificate, .tls_key = NamedIdentity().key}, "does not belong to the certificate");
  expect_error({.tls_key = own.key}, "both a certificate and its key");
}

}  // namespace
}  // namespace pixeltrack::test
