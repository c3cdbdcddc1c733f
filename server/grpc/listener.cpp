#include "server/grpc/listener.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/sockios.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <filesystem>
#include <fstream>
#include <system_error>
#include <vector>

#include "server/log.h"

namespace pixeltrack {
namespace {

constexpr std::chrono::milliseconds kLookEvery(25);

/// A key that is the same for our spelling of an address and for gRPC's, which adds a scheme, escapes brackets, and
/// unwraps an IPv4 address that is mapped into IPv6.
std::string connection_key(std::string_view address) {
  const std::size_t colon = std::min(address.rfind(':'), address.size());
  std::string_view host = address.substr(0, colon);
  for (const std::string_view prefix : {"ipv4:", "ipv6:", "%5B", "[", "::ffff:"}) {
    if (host.starts_with(prefix)) host.remove_prefix(prefix.size());
  }
  return fmt::format("{}{}", host.substr(0, host.find_first_of("%]")), address.substr(colon));
}

/// The key of a connection to a Unix socket that gRPC does not have.
std::string own_key(int descriptor) {
  return fmt::format("own:{}", descriptor);
}

/// A Unix socket has no count of received bytes. But each read lowers its offset for peeking, as socket(7) says, and
/// gRPC never peeks. So the offset is set high, and this returns how far it has fallen since the last call.
std::uint64_t bytes_read_since_last_look(const Socket& socket) {
  int offset = -1;
  socklen_t size = sizeof(offset);
  getsockopt(socket.descriptor(), SOL_SOCKET, SO_PEEK_OFF, &offset, &size);
  if (offset != INT_MAX) socket.set(SOL_SOCKET, SO_PEEK_OFF, INT_MAX);
  return offset < 0 ? 0 : INT_MAX - offset;
}

/// What has been written to a Unix socket can still be read after its end has closed. So only a blocked write is lost.
bool blocks_writes(const Socket& socket) {
  pollfd entry = {socket.descriptor(), POLLOUT, 0};
  return poll(&entry, 1, 0) == 0;
}

std::uint64_t bytes_received(const Socket& socket) {
  tcp_info info = {};
  socklen_t size = sizeof(info);
  getsockopt(socket.descriptor(), IPPROTO_TCP, TCP_INFO, &info, &size);
  return info.tcpi_bytes_received;
}

/// The process's resident memory in bytes, without mapped files and shared memory.
std::optional<std::uint64_t> private_memory() {
  std::uint64_t size = 0;
  std::uint64_t resident = 0;
  std::uint64_t shared = 0;
  if (!(std::ifstream("/proc/self/statm") >> size >> resident >> shared)) return std::nullopt;
  return (resident - shared) * sysconf(_SC_PAGESIZE);
}

bool has_unacknowledged_bytes(const Socket& socket) {
  int bytes = 0;
  return ioctl(socket.descriptor(), SIOCOUTQ, &bytes) == 0 && bytes > 0;
}

/// Lowers `wanted` connections to a number that leaves file descriptors for the rest of the process. With no descriptor
/// left, the HTTP library would answer no probe, and would spin on `accept`.
std::size_t affordable_connections(std::size_t wanted) {
  constexpr std::size_t kPerConnection = 2;
  // Each of the two HTTP ports holds up to 29 descriptors. The rest are for gRPC's polling, a reload and a saved event.
  constexpr std::size_t kKeptBack = 96;
  rlimit files = {};
  getrlimit(RLIMIT_NOFILE, &files);
  std::error_code no_proc;
  const std::size_t in_use = std::distance(std::filesystem::directory_iterator("/proc/self/fd", no_proc), {});
  const std::size_t unused = files.rlim_cur - std::min<std::size_t>(in_use, files.rlim_cur);
  const std::size_t affordable = (unused - std::min(kKeptBack, unused / 2)) / kPerConnection;
  if (affordable >= wanted) return wanted;
  log(Level::kWarning,
      fmt::format("server.max_connections is {}, but the limit of {} open files allows only {} connections; raise "
                  "the hard limit (ulimit -Hn, or systemd's LimitNOFILE) to {}",
                  wanted, files.rlim_cur, affordable, in_use + kKeptBack + kPerConnection * wanted));
  return affordable;
}

/// Logs `errno` and returns false, unless it says only that there was no connection to accept after all.
bool note_failure() {
  if (errno == EAGAIN || errno == ECONNABORTED) return true;
  log(Level::kWarning, "cannot accept a connection: " + std::generic_category().message(errno));
  return false;
}

}  // namespace

Listener::Listener(Address address, const Limits& limits, SharedMemories& memories, Metrics& metrics)
    : address_(std::move(address)),
      limits_(limits),
      memories_(memories),
      metrics_(metrics),
      socket_(listen_on(address_, "gRPC")) {
  if (address_.is_unix()) return;
  // Accepted connections inherit both options. The timeout is needed besides gRPC's keepalive, whose ping would wait
  // for ever behind a write that is stuck.
  socket_->set(IPPROTO_TCP, TCP_NODELAY, 1);
  socket_->set(IPPROTO_TCP, TCP_USER_TIMEOUT, limits.unacknowledged_ms);
}

Listener::~Listener() {
  close_port();
}

void Listener::close_port() {
  thread_ = {};
  // The file goes while the socket still listens. After that it could be the file of a server that has taken over.
  if (socket_ && address_.is_unix()) unlink(address_.path.c_str());
  socket_.reset();
}

void Listener::start(std::function<void(int)> adopt) {
  adopt_ = std::move(adopt);
  limits_.connections = affordable_connections(limits_.connections);
  memory_ = private_memory().value_or(0);
  thread_ = std::jthread([this](const std::stop_token& stopped) { run(stopped); });
}

void Listener::stop(std::chrono::steady_clock::time_point deadline) {
  close_port();
  const auto is_behind = [this](const auto& entry) {
    return address_.is_unix() ? blocks_writes(entry.second.socket) : has_unacknowledged_bytes(entry.second.socket);
  };
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds(5))) {
    const std::lock_guard lock(mutex_);
    forget_closed();
    if (std::none_of(connections_.begin(), connections_.end(), is_behind)) return;
    if (std::chrono::steady_clock::now() < deadline) continue;
    // gRPC would wait for such a write without end.
    for (const auto& entry : connections_) {
      if (is_behind(entry)) shutdown(entry.second.socket.descriptor(), SHUT_RDWR);
    }
    return;
  }
}

std::shared_ptr<Peer> Listener::peer(std::string_view name) {
  const std::string key = connection_key(name);
  const std::lock_guard lock(mutex_);
  if (address_.is_unix() && !name.starts_with("fd:")) {
    if (!unnamed_) unnamed_ = std::make_shared<Peer>();
    return unnamed_;
  }
  const auto found = connections_.find(key);
  return found != connections_.end() ? found->second.peer : std::make_shared<Peer>();
}

void Listener::run(const std::stop_token& stopped) {
  auto next_look = std::chrono::steady_clock::now();
  while (!stopped.stop_requested()) {
    std::vector<pollfd> awaited = {{socket_->descriptor(), POLLIN, 0}};
    if (address_.is_unix()) {
      const std::lock_guard lock(mutex_);
      for (const auto& [key, connection] : connections_) {
        if (connection.silent_until) awaited.push_back({connection.socket.descriptor(), POLLIN, 0});
      }
    }
    poll(awaited.data(), awaited.size(), kLookEvery.count());
    for (const pollfd& entry : std::span(awaited).subspan(1)) {
      if (entry.revents != 0) greet(entry.fd);
    }
    if (awaited.front().revents != 0 && !accept_one()) std::this_thread::sleep_for(kLookEvery);
    const auto now = std::chrono::steady_clock::now();
    if (now < next_look) continue;
    next_look = now + kLookEvery;
    const std::lock_guard lock(mutex_);
    forget_closed();
    std::erase_if(connections_, [&](const auto& entry) { return entry.second.silent_until.value_or(now) < now; });
    bound_incomplete_messages();
    metrics_.set_open_connections(connections_.size());
  }
}

/// Returns false if the system is out of descriptors or memory, so that trying again at once is of no use.
bool Listener::accept_one() {
  sockaddr_storage from = {};
  socklen_t size = sizeof(from);
  auto* generic = reinterpret_cast<sockaddr*>(&from);
  Socket socket(accept4(socket_->descriptor(), generic, &size, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (socket.descriptor() < 0) return note_failure();
  const std::string key =
      address_.is_unix() ? own_key(socket.descriptor()) : connection_key(numeric_address(generic, size).text());

  std::unique_lock lock(mutex_);
  if (connections_.size() >= limits_.connections) forget_closed();
  if (connections_.size() >= limits_.connections) {
    metrics_.cut_off(CutOff::kConnections);
    log(Level::kWarning, fmt::format("turned {} away: server.max_connections and the limit on open files allow {}", key,
                                     limits_.connections));
    return true;
  }
  if (address_.is_unix()) {
    const auto until = std::chrono::steady_clock::now() + std::chrono::milliseconds(limits_.unacknowledged_ms);
    connections_.emplace(key, Connection{.socket = std::move(socket), .silent_until = until});
    return true;
  }
  lock.unlock();
  return hand_over({std::move(socket)}, key);
}

void Listener::greet(int descriptor) {
  Connections::node_type entry;
  {
    const std::lock_guard lock(mutex_);
    entry = connections_.extract(own_key(descriptor));
  }
  Connection& connection = entry.mapped();
  connection.silent_until.reset();
  // A client sends its greeting in one write, so a part of it is no greeting.
  std::array<char, kMemoryGreeting.size()> first = {};
  if (recv(descriptor, first.data(), first.size(), MSG_PEEK) <= 0) return;
  if (std::string_view(first.data(), first.size()) != kMemoryGreeting) {
    bytes_read_since_last_look(connection.socket);  // starts the count
    hand_over(std::move(connection), "");
    return;
  }
  recv(descriptor, first.data(), first.size(), 0);
  connection.memory = memories_.offer(connection.socket);
  const std::lock_guard lock(mutex_);
  if (connection.memory) connections_.insert(std::move(entry));
}

bool Listener::hand_over(Connection connection, std::string key) {
  const int copy = fcntl(connection.socket.descriptor(), F_DUPFD_CLOEXEC, 0);
  if (copy < 0) return note_failure();
  if (key.empty()) key = fmt::format("fd:{}", copy);
  {
    const std::lock_guard lock(mutex_);
    connection.memory_before = memory_;
    connections_.erase(key);
    connections_.emplace(key, std::move(connection));
  }
  adopt_(copy);
  return true;
}

std::uint64_t Listener::newly_received(Connection& connection) const {
  if (!address_.is_unix()) {
    const std::uint64_t before = std::exchange(connection.received, bytes_received(connection.socket));
    return connection.received - std::min(before, connection.received);
  }
  return connection.silent_until || connection.memory ? 0 : bytes_read_since_last_look(connection.socket);
}

/// gRPC shuts a socket down when it is done with it, which shows as a hang-up here.
void Listener::forget_closed() {
  std::vector<pollfd> sockets;
  sockets.reserve(connections_.size());
  for (const auto& entry : connections_) sockets.push_back({entry.second.socket.descriptor(), 0, 0});
  if (sockets.empty() || poll(sockets.data(), sockets.size(), 0) <= 0) return;
  auto entry = connections_.begin();
  for (const pollfd& socket : sockets) {
    const bool closed = (socket.revents & POLLHUP) != 0;
    if (closed && entry->second.memory) entry->second.memory->abandon();
    entry = closed ? connections_.erase(entry) : std::next(entry);
  }
}

void Listener::count_incomplete(Connection& connection, std::optional<std::uint64_t> memory) const {
  // This many bytes between two looks are let off, or pings and health checks would add up over the days.
  constexpr std::uint64_t kChatterBytes = 4096;
  // Taken first, so that the kernel's count includes all these bytes.
  const std::uint64_t accounted = connection.peer->accounted.exchange(0) + kChatterBytes;
  const std::uint64_t received = newly_received(connection);
  connection.incomplete += received - std::min(accounted, received);
  // Bytes of earlier looks go only with complete requests, so that a message that comes slowly still adds up.
  const std::uint64_t spare = accounted - std::min(accounted, received + kChatterBytes);
  connection.incomplete -= std::min(spare, connection.incomplete);
  if (!memory) return;
  // gRPC drops the bytes of cancelled and refused calls without telling. Those take no memory, so the count is capped
  // at what the process has grown by.
  connection.incomplete = std::min(connection.incomplete, *memory - std::min(connection.memory_before, *memory));
  if (connection.incomplete == 0) connection.memory_before = *memory;
}

void Listener::share_out(std::uint64_t accounted) {
  std::vector<Connection*> behind;
  for (auto& entry : connections_) {
    if (entry.second.incomplete > 0) behind.push_back(&entry.second);
  }
  std::ranges::sort(behind, {}, &Connection::incomplete);
  for (Connection* connection : behind) {
    const std::uint64_t share = std::min(accounted, connection->incomplete);
    accounted -= share;
    connection->incomplete -= share;
    if (connection->incomplete == 0) connection->memory_before = memory_;
  }
}

void Listener::bound_incomplete_messages() {
  const std::optional<std::uint64_t> memory = private_memory();
  memory_ = memory.value_or(0);
  const std::uint64_t of_unknown_connections = unnamed_ ? unnamed_->accounted.exchange(0) : 0;
  for (auto& entry : connections_) count_incomplete(entry.second, memory);
  if (of_unknown_connections > 0) share_out(of_unknown_connections);

  std::vector<std::pair<std::uint64_t, Connections::value_type*>> excesses;
  std::uint64_t total = 0;
  for (auto& entry : connections_) {
    const Peer& peer = unnamed_ ? *unnamed_ : *entry.second.peer;
    const std::uint64_t windows = limits_.window_bytes * (peer.streams + peer.unary_calls + peer.waiting_calls);
    const std::uint64_t bytes = entry.second.incomplete - std::min(windows, entry.second.incomplete);
    if (bytes > limits_.bytes_per_call * std::max(1, peer.streams + peer.unary_calls)) {
      cut_off(entry);
    } else if (bytes > 0) {
      excesses.emplace_back(bytes, &entry);
      total += bytes;
    }
  }
  while (total > limits_.bytes) {
    auto& [bytes, largest] = *std::max_element(excesses.begin(), excesses.end());
    total -= std::exchange(bytes, 0);
    cut_off(*largest);
  }
}

void Listener::cut_off(Connections::value_type& connection) {
  metrics_.cut_off(CutOff::kOversized);
  log(Level::kWarning, fmt::format("cut off {}, which has sent {} bytes that complete no message", connection.first,
                                   std::exchange(connection.second.incomplete, 0)));
  // A linger time of 0 closes with a TCP reset, which reaches even a client that is blocked in a write.
  const linger at_once = {1, 0};
  setsockopt(connection.second.socket.descriptor(), SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
  shutdown(connection.second.socket.descriptor(), SHUT_RDWR);
}

}  // namespace pixeltrack
