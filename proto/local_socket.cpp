#include "proto/local_socket.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <system_error>

#include "pixeltrack/error.h"

namespace pixeltrack {
namespace {

/// The arguments of `sendmsg` and `recvmsg` for a key and one file descriptor.
struct OfferMessage {
  OfferMessage() {
    header.msg_iov = &data;
    header.msg_iovlen = 1;
    header.msg_control = control.data();
    header.msg_controllen = control.size();
  }
  OfferMessage(const OfferMessage&) = delete;
  OfferMessage& operator=(const OfferMessage&) = delete;

  std::uint64_t key = 0;
  iovec data = {&key, sizeof(key)};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control = {};
  msghdr header = {};
};

}  // namespace

Socket::~Socket() {
  if (descriptor_ >= 0) close(descriptor_);
}

std::optional<std::string> unix_path(std::string_view address) {
  if (!address.starts_with(kUnixScheme)) return std::nullopt;
  std::string_view path = address.substr(kUnixScheme.size());
  // gRPC's own tools write an absolute path as unix:///PATH.
  while (path.starts_with("//")) path.remove_prefix(1);
  constexpr std::size_t kLongest = sizeof(sockaddr_un::sun_path) - 1;
  if (path.empty() || path.size() > kLongest || path.find('\0') != std::string_view::npos) {
    throw Error(fmt::format("`{}` names no socket: its path must have from 1 to {} bytes.", address, kLongest));
  }
  return std::string(path);
}

sockaddr_un socket_address(const std::string& path) {
  sockaddr_un address = {};
  address.sun_family = AF_UNIX;
  path.copy(address.sun_path, sizeof(address.sun_path) - 1);
  return address;
}

Socket connect_to(const std::string& path) {
  Socket connection(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (connection.descriptor() < 0) return connection;
  const sockaddr_un address = socket_address(path);
  if (connect(connection.descriptor(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0) {
    return connection;
  }
  return Socket(-1);
}

Mapping::Mapping(int file) {
  const int seals = fcntl(file, F_GET_SEALS);
  struct stat status = {};
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || fstat(file, &status) != 0) {
    throw Error("the shared memory is not sealed");
  }
  const auto size = static_cast<std::size_t>(status.st_size);
  void* const start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (start == MAP_FAILED) throw Error("cannot map shared memory: " + std::generic_category().message(errno));
  bytes_ = {static_cast<std::byte*>(start), size};
}

Mapping::~Mapping() {
  munmap(bytes_.data(), bytes_.size());
}

bool send_offer(const Socket& connection, const MemoryOffer& offer) {
  OfferMessage message;
  message.key = offer.key;
  cmsghdr* const rights = CMSG_FIRSTHDR(&message.header);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  rights->cmsg_len = CMSG_LEN(sizeof(int));
  const int file = offer.file.descriptor();
  std::memcpy(CMSG_DATA(rights), &file, sizeof(file));
  return sendmsg(connection.descriptor(), &message.header, MSG_DONTWAIT | MSG_NOSIGNAL) == sizeof(message.key);
}

std::optional<MemoryOffer> receive_offer(const Socket& connection) {
  OfferMessage message;
  const ssize_t received = recvmsg(connection.descriptor(), &message.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  if (received < 0 && (errno == EAGAIN || errno == EINTR)) return std::nullopt;
  // A proxy passes no descriptor on, and neither does the kernel to a process that has too many.
  const cmsghdr* const rights = received > 0 ? CMSG_FIRSTHDR(&message.header) : nullptr;
  if (rights == nullptr || rights->cmsg_type != SCM_RIGHTS) return MemoryOffer();
  int file = -1;
  std::memcpy(&file, CMSG_DATA(rights), sizeof(file));
  MemoryOffer offer = {message.key, Socket(file)};
  if (received != sizeof(message.key)) return MemoryOffer();
  return offer;
}

}  // namespace pixeltrack
