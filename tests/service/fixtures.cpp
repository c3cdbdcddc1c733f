#include "tests/service/fixtures.h"

#include <gtest/gtest.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <stdexcept>
#include <thread>

#include "engine/formats/conditions_files.h"
#include "engine/formats/event_files.h"
#include "tests/support/engine.h"

namespace pixeltrack::test {
namespace {

sockaddr_in loopback(int port) {
  sockaddr_in address = {};
  address.sin_family = AF_INET;
  address.sin_port = htons(port);
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  return address;
}

Words joined(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::string text_after(const std::string& text, const std::string& prefix) {
  const std::size_t found = text.find(prefix);
  if (found == std::string::npos) throw std::runtime_error("no `" + prefix + "` in:\n" + text);
  return text.substr(found + prefix.size());
}

Words data_and_settings(const std::filesystem::path& data, const std::filesystem::path& file,
                        const std::string& settings) {
  write_file(file, settings);
  return data.empty() ? Words{"--config", file} : Words{"--config", file, "--data", data};
}

}  // namespace

void wait_until(const std::string& what, const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) throw std::runtime_error("gave up waiting until " + what);
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

Sample::Sample(int events, int pileup) {
  const Outcome outcome = run({program("sim"), "--output", path(), "--events", std::to_string(events), "--pileup",
                               std::to_string(pileup), "--seed", "7"});
  if (outcome.status != 0) throw std::runtime_error("the simulation failed: " + outcome.err);
  events_ = read_events(path());
}

Result Sample::reconstruct(const Event& event) const {
  return Engine(read_conditions(path())).batch({&event, 1}).front();
}

TcpLink::TcpLink(int port) : socket_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  const timeval patience = {60, 0};
  setsockopt(socket_, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
  const sockaddr_in address = loopback(port);
  if (connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0) return;
  close(socket_);
  throw std::runtime_error("nothing listens on port " + std::to_string(port));
}

TcpLink::~TcpLink() {
  close(socket_);
}

void TcpLink::send(const std::string& bytes) const {
  if (::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL) < 0) throw std::runtime_error("the link is closed");
}

std::string TcpLink::read_to_end() const {
  std::string text;
  std::array<char, 4096> buffer = {};
  ssize_t got = 0;
  while ((got = read(socket_, buffer.data(), buffer.size())) > 0) text.append(buffer.data(), got);
  if (got < 0 && errno == EAGAIN) throw std::runtime_error("the link stays open");
  return text;
}

std::string http_get(int port, const std::string& path) {
  const TcpLink link(port);
  link.send("GET " + path + " HTTP/1.0\r\n\r\n");
  return link.read_to_end();
}

std::string scrape(int port) {
  return text_after(http_get(port, "/metrics"), "\r\n\r\n");
}

double metric(int port, const std::string& series) {
  return std::stod(text_after(scrape(port), "\n" + series + " "));
}

std::string events_series(const std::string& status) {
  return R"(pixeltrack_events_total{backend="cpu",status=")" + status + "\"}";
}

Words server_command(const Words& flags) {
  Words command = joined({program("server")}, flags);
  for (const std::string flag : {"--backend", "--listen", "--metrics", "--health"}) {
    if (std::count(flags.begin(), flags.end(), flag) > 0) continue;
    command.insert(command.end(), {flag, flag == "--backend" ? "cpu" : "127.0.0.1:0"});
  }
  return command;
}

ServerProcess::ServerProcess(const std::filesystem::path& data, const std::string& settings, const Words& flags,
                             const Words& launcher)
    : process_(joined(launcher, server_command(joined(data_and_settings(data, settings_file(), settings), flags)))) {
  const std::string listening = "listening on ";
  wait_until("the server listens",
             [&] { return !process_.running() || process_.err().find(listening) != std::string::npos; });
  const std::string rest = text_after(process_.err(), listening);
  address_ = rest.substr(0, rest.find_first_of("\"\n"));  // a line of JSON goes on after a quote
  metrics_port_ = static_cast<int>(number_after(process_.err(), "metrics on http://127.0.0.1:"));
  health_port_ = static_cast<int>(number_after(process_.err(), "health on http://127.0.0.1:"));
}

void ServerProcess::wait_for(const std::string& series, double value) const {
  wait_until(series + " is " + std::to_string(value), [&] { return metric(series) == value; });
}

ServerProcess::~ServerProcess() {
  if (!process_.running()) return;
  process_.signal(SIGTERM);
  try {
    const Outcome outcome = process_.wait(std::chrono::seconds(60));
    EXPECT_EQ(outcome.status, 0) << outcome.err;
  } catch (const std::exception& error) {
    ADD_FAILURE() << error.what();
  }
}

Words replay_command(const std::string& server, const std::filesystem::path& data, const Words& flags) {
  return joined({program("client"), "replay", "--server", server, "--data", data}, flags);
}

ClosedPort::ClosedPort() : socket_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  sockaddr_in address = loopback(0);
  socklen_t size = sizeof(address);
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  if (bind(socket_, generic, size) != 0 || getsockname(socket_, generic, &size) != 0) {
    throw std::runtime_error("cannot take a port");
  }
  address_ = "127.0.0.1:" + std::to_string(ntohs(address.sin_port));
}

ClosedPort::~ClosedPort() {
  close(socket_);
}

long number_after(const std::string& text, const std::string& prefix) {
  return std::stol(text_after(text, prefix));
}

}  // namespace pixeltrack::test
