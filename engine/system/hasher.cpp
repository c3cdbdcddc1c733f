#include "engine/system/hasher.h"

#include <fmt/core.h>
#include <nettle/sha2.h>

#include <array>
#include <cstdint>

namespace pixeltrack {

struct Hasher::State : sha256_ctx {};

Hasher::Hasher() : state_(std::make_unique<State>()) {
  sha256_init(state_.get());
}

Hasher::~Hasher() = default;

void Hasher::add(std::span<const std::byte> bytes) {
  if (!bytes.empty()) sha256_update(state_.get(), bytes.size(), reinterpret_cast<const std::uint8_t*>(bytes.data()));
}

ReadObserver Hasher::observer() {
  return [this](std::span<const std::byte> bytes) { add(bytes); };
}

std::string Hasher::finish() {
  std::array<std::uint8_t, SHA256_DIGEST_SIZE> digest = {};
  sha256_digest(state_.get(), digest.size(), digest.data());
  std::string hash;
  for (const std::uint8_t byte : std::span(digest).first(kHashDigits / 2)) hash += fmt::format("{:02x}", byte);
  return hash;
}

}  // namespace pixeltrack
