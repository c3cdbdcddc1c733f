// How a reply confirms its request. Protobuf makes a server pass over the fields that it does not know, so an older
// server would answer a newer request as if they had not been set. A reply therefore names the input and the options
// that were applied, and the client checks them.
#pragma once

#include <bitset>
#include <optional>
#include <string>

namespace pixeltrack {
namespace v1 {
class GetInfoReply;
class ReconstructRequest;
class ReconstructReply;
}  // namespace v1

inline constexpr const char* kRawInput = "raw";
inline constexpr const char* kHitInput = "hits";

/// What a request asks for, as far as this release knows its fields.
struct Asked {
  const char* input = "";   ///< empty for a request that could not be read
  std::bitset<32> options;  ///< by their places in the list of confirmation.cpp
};

Asked what_is_asked(const v1::ReconstructRequest& request);

/// Fills in the reply's `input` and `options`. Its status must have been set.
void confirm(const Asked& asked, v1::ReconstructReply& reply);

/// Says why the reply does not answer what was asked, or gives nothing if it does.
std::optional<std::string> why_unconfirmed(const Asked& asked, const v1::ReconstructReply& reply);

/// Fills in `options`.
void list_options(v1::GetInfoReply& info);

}  // namespace pixeltrack
