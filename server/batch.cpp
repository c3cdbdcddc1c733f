#include "server/batch.h"

#include "pixeltrack/v1/reconstruction.pb.h"
#include "proto/batches.h"

namespace pixeltrack {

std::vector<Message> requests_of(const Message& batch, const std::function<MemoryView(std::uint64_t)>& find_memory) {
  v1::RequestBatch rest;
  std::vector<Message> requests;
  for (PieceReader bytes : split_batch(PieceReader(batch.pieces), rest)) {
    Message& request = requests.emplace_back(Message{{}, batch.owner});
    while (bytes.left() > 0) request.pieces.push_back(bytes.next(bytes.left()));
  }
  if (rest.shared().empty()) return requests;
  const MemoryView memory = find_memory(rest.memory_key());
  if (!memory.owner) throw Error("the batch names shared memory that the server has not given to this call");
  for (const v1::SharedRequest& shared : rest.shared()) {
    requests.push_back({.pieces = {find_part(shared.request(), memory.bytes)},
                        .owner = memory.owner,
                        .is_shared = true,
                        .reply_room = find_part(shared.reply_room(), memory.bytes)});
  }
  return requests;
}

}  // namespace pixeltrack
