// What tests need to send batches by hand, and to put their requests in shared memory.
#pragma once

#include <map>

#include "proto/batches.h"
#include "proto/local_socket.h"
#include "proto/wire.h"
#include "tests/service/fixtures.h"
#include "tests/service/raw_call.h"

namespace pixeltrack::test {

/// The memory that a server gives to whoever asks at its socket.
class BorrowedMemory {
 public:
  explicit BorrowedMemory(const std::string& path) : connection_(connect_to(path)) {
    send(connection_->descriptor(), kMemoryGreeting.data(), kMemoryGreeting.size(), MSG_NOSIGNAL);
    wait_until("the server answers the greeting", [&] {
      if (std::optional<MemoryOffer> offer = receive_offer(*connection_)) offer_.emplace(std::move(*offer));
      return offer_.has_value();
    });
    if (file() >= 0) mapping_.emplace(file());
  }

  int file() const { return offer_->file.descriptor(); }
  /// Empty if the server has refused.
  std::span<std::byte> bytes() const { return mapping_ ? mapping_->bytes() : std::span<std::byte>(); }
  void hang_up() { connection_.reset(); }

  /// Writes the request after the earlier ones, with room for its reply, and names both in `batch`.
  void add(const v1::ReconstructRequest& request, std::size_t reply_room, v1::RequestBatch& batch) {
    const std::string serialised = request.SerializeAsString();
    v1::SharedRequest& shared = *batch.add_shared();
    batch.set_memory_key(offer_->key);
    take(serialised.size(), *shared.mutable_request());
    take(reply_room, *shared.mutable_reply_room());
    write_bytes(std::as_bytes(std::span(serialised)), find_part(shared.request(), bytes()).data());
  }

 private:
  void take(std::size_t size, v1::SharedBytes& part) {
    part.set_offset(std::exchange(used_, used_ + size));
    part.set_size(size);
  }

  std::optional<Socket> connection_;
  std::optional<MemoryOffer> offer_;
  std::optional<Mapping> mapping_;
  std::size_t used_ = 0;
};

/// A call of ReconstructBatches.
class BatchCall : public RawCall {
 public:
  explicit BatchCall(const std::string& address) : RawCall(address, kBatchesMethod) {}

  void send(const v1::RequestBatch& batch) { write(batch.SerializeAsString()); }

  /// The next `count` replies by their ids, whether they come in the messages or in `memory`.
  std::map<std::uint64_t, v1::ReconstructReply> replies(std::size_t count, std::span<std::byte> memory = {}) {
    std::map<std::uint64_t, v1::ReconstructReply> by_id;
    for (std::size_t arrived = 0; arrived < count;) {
      v1::ReplyBatch batch;
      const std::optional<std::string> bytes = read();
      if (!bytes || !batch.ParseFromString(*bytes)) throw std::runtime_error("no batch came");
      for (const v1::SharedBytes& part : batch.shared()) {
        const Piece reply = find_part(part, memory);
        if (!batch.add_replies()->ParseFromArray(reply.data(), static_cast<int>(reply.size()))) {
          throw std::runtime_error("a reply in shared memory does not parse");
        }
      }
      for (const v1::ReconstructReply& reply : batch.replies()) by_id[reply.id()] = reply;
      arrived += batch.replies_size();
      shared_replies += batch.shared_size();
    }
    return by_id;
  }

  int shared_replies = 0;
};

}  // namespace pixeltrack::test
