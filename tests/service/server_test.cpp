// pixeltrack-server as a process: its flags, ports, metrics and end.
#include <gmock/gmock.h>

#include <csignal>

#include "tests/service/expectations.h"
#include "tests/service/fixtures.h"
#include "tests/service/raw_call.h"

namespace pixeltrack::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

Outcome run_server(const std::filesystem::path& data, const std::string& listen, const std::string& metrics,
                   const Words& flags = {}) {
  Words command = server_command({"--data", data, "--listen", listen, "--metrics", metrics});
  command.insert(command.end(), flags.begin(), flags.end());
  return Process(command).wait(std::chrono::seconds(60));
}

const std::string any_port = "127.0.0.1:0";

TEST(Server, FlagsOverrideTheSettingsFileAndInfoShowsTheOutcome) {
  const Sample sample(1);
  const ServerProcess server(sample.path(),
                             "reconstruction.quadruplets = true\nruntime.backend = \"none\"\n"
                             "[server]\nthreads = 2\nlisten = \"none\"\nmetrics = \"none\"\nmax_request_bytes = 1000",
                             {"--threads", "3"});

  const Outcome info = run({program("client"), "info", "--server", server.address()});
  EXPECT_EQ(info.status, 0);
  EXPECT_THAT(info.out, AllOf(HasSubstr("version: " PIXELTRACK_VERSION "\nbackend: cpu\ndevice: "),
                              HasSubstr("threads: 3\nmax_events_per_stream: 12\nmax_request_bytes: 1000\n")));
  EXPECT_THAT(run({program("client"), "info", "--server", server.address(), "--settings"}).out,
              AllOf(HasSubstr("quadruplets = true"), HasSubstr("threads = 3")));
}

TEST(Server, RefusesAPortInUse) {
  const Sample sample(1);
  const ServerProcess first(sample.path());
  const std::string metrics = "127.0.0.1:" + std::to_string(first.metrics_port());
  const std::string by_name = "localhost" + first.address().substr(first.address().find(':'));

  EXPECT_THAT(run_server(sample.path(), first.address(), any_port),
              ends_with_error(1, "gRPC on `" + first.address() + "`: Address already in use"));
  EXPECT_THAT(run_server(sample.path(), by_name, any_port), ends_with_error(1, "Address already in use"));
  EXPECT_THAT(run_server(sample.path(), any_port, metrics),
              ends_with_error(1, "metrics on `" + metrics + "`: Address already in use"));
  EXPECT_EQ(run(replay_command(first.address(), sample.path())).status, 0);
}

TEST(Server, NamesWhatIsWrongWithItsFlagsAndFiles) {
  const Sample sample(1);
  const std::filesystem::path& data = sample.path();
  EXPECT_THAT(run({program("server")}), ends_with_error(2, "--data"));
  EXPECT_THAT(run_server(data, any_port, any_port, {"--thread", "1"}), ends_with_error(2, "--thread"));
  EXPECT_THAT(run_server(data, any_port, any_port, {"--threads", "-1"}), ends_with_error(2, "--threads"));
  EXPECT_THAT(run(server_command({"--data", data, "--backend", "abacus"})), ends_with_error(1, "abacus"));
  EXPECT_THAT(run_server(data, any_port, any_port, {"--log-format", "xml"}), ends_with_error(2, "--log-format"));
  EXPECT_THAT(run_server(data, any_port, any_port, {"--numa-node", "nan"}), ends_with_error(2, "--numa-node"));
  EXPECT_THAT(run_server(data, any_port, any_port, {"--cpus", "all"}), ends_with_error(1, "all"));
  for (const char* address : {"127.0.0.1", "127.0.0.1:65536", "127.0.0.1:0x", ":0"}) {
    EXPECT_THAT(run_server(data, address, any_port), ends_with_error(1, "HOST:PORT")) << address;
  }
  write_file(data / "bad.toml", "server.thraeds = 1");
  EXPECT_THAT(run_server(data, any_port, any_port, {"--config", data / "bad.toml"}), ends_with_error(1, "thraeds"));
  std::filesystem::resize_file(data / "gain.bin", 1000);
  EXPECT_THAT(run_server(data, any_port, any_port), ends_with_error(1, "gain.bin"));
}

TEST(Server, MetricsAgreeWithWhatTheClientGot) {
  const Sample sample(3);
  const ServerProcess server(sample.path());
  EXPECT_EQ(server.metric(events_series("failed")), 0);

  const Outcome replay = run(replay_command(server.address(), sample.path(), {"--events", "6"}));

  double hits = 0;
  double raw_bytes = 0;
  for (const RawEvent& event : sample.events()) {
    hits += 2 * sample.reconstruct({event.fragments()}).counts.hits;
    raw_bytes += 2 * static_cast<double>(event.bytes().size());
  }
  EXPECT_EQ(server.metric(events_series("ok")), 6);
  EXPECT_EQ(server.metric("pixeltrack_event_latency_seconds_count"), 6);
  EXPECT_GT(server.metric("pixeltrack_event_latency_seconds_sum"), 0);
  EXPECT_EQ(server.metric("pixeltrack_hits_total"), hits);
  EXPECT_EQ(server.metric("pixeltrack_tracks_total"), number_after(replay.out, "Found "));
  EXPECT_EQ(server.metric("pixeltrack_vertices_total"), number_after(replay.out, " tracks and "));
  EXPECT_NEAR(server.metric("pixeltrack_request_bytes_total"), raw_bytes, 6 * 2000);
  EXPECT_GT(server.metric("pixeltrack_reply_bytes_total"), 100 * server.metric("pixeltrack_tracks_total"));
  EXPECT_EQ(server.metric("pixeltrack_events_in_flight"), 0);
  EXPECT_EQ(server.metric("pixeltrack_queue_wait_seconds_count"), 6);
  EXPECT_GT(server.metric(R"(pixeltrack_stage_seconds_total{backend="cpu",device="0",stage="fit"})"), 0);
  EXPECT_GT(server.metric("process_resident_memory_bytes"), 1e6);
  server.wait_for("pixeltrack_held_bytes", 0);
  EXPECT_THAT(scrape(server.metrics_port()), HasSubstr("version=\"" PIXELTRACK_VERSION "\"} 1\n"));
}

TEST(Server, RepliesMayExceedFourMebibytes) {
  const Sample sample(1, 120);
  const ServerProcess server(sample.path());
  const Event event = {.fragments = sample.events()[0].fragments(), .products = {true, true, true}};

  const Result result = decoded(RawCall(server.address(), kStreamMethod).ask(request_for(1, event)));

  EXPECT_GT(server.metric("pixeltrack_reply_bytes_total"), 4 << 20);
  EXPECT_TRUE(result == sample.reconstruct(event));
}

TEST(Server, SigtermUnderLoadAnswersEveryEventThatItAccepted) {
  const Sample sample;
  ServerProcess server(sample.path());
  const TemporaryFolder output;
  const Words flags = {"--events", "200000", "--in-flight", "40", "--outage-timeout", "2"};
  Words slow_flags = flags;
  slow_flags.insert(slow_flags.end(), {"--output", output.path()});
  Process quick(replay_command(server.address(), sample.path(), flags));
  Process slow(replay_command(server.address(), sample.path(), slow_flags));
  wait_until("both are served", [&] {
    return server.metric("pixeltrack_open_streams") == 2 && server.metric(events_series("ok")) > 50 &&
           exists(output / "hits.csv") && file_size(output / "hits.csv") > 0;
  });

  server.process().signal(SIGTERM);

  long answered = 0;
  for (Process* client : {&quick, &slow}) {
    const Outcome outcome = client->wait();
    EXPECT_THAT(outcome, ends_with_error(1, "the server is stopping"));
    answered += number_after(outcome.out, "Replayed ");
  }
  const Outcome outcome = server.process().wait();
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(number_after(outcome.err, "stopped after "), answered);
}

TEST(Server, OutlivesClientsThatAreKilled) {
  const Sample sample;
  const ServerProcess server(sample.path());
  for (int round = 0; round < 3; ++round) {
    const double before = server.metric(events_series("ok"));
    const Process killed(replay_command(server.address(), sample.path(), {"--events", "200000", "--in-flight", "40"}));
    wait_until("it is served", [&] { return server.metric(events_series("ok")) > before + 20; });
  }
  wait_until("their streams are gone", [&] { return server.metric("pixeltrack_open_streams") == 0; });
  EXPECT_EQ(server.metric("pixeltrack_events_in_flight"), 0);
  EXPECT_EQ(run(replay_command(server.address(), sample.path(), {"--validation"})).status, 0);
}

}  // namespace
}  // namespace pixeltrack::test
